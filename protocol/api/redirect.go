package api

import (
	"cmp"
	"net/http"
	"strings"
)

const maxRedirects = 10

// httpClient returns the client for one request to a path, which may have a query. It follows
// a redirect only to the same request at another address. Go's own would turn a POST into
// a GET, or take a proxy's login page for the answer.
func (c *Client) httpClient(path string) *http.Client {
	client := *cmp.Or(c.HTTP, http.DefaultClient)
	callersCheck := client.CheckRedirect
	path, query, _ := strings.Cut(path, "?")
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		last := via[len(via)-1]
		same := next.Method == last.Method && strings.HasSuffix(next.URL.EscapedPath(), path) && next.URL.RawQuery == query
		dropsTLS := last.URL.Scheme == "https" && next.URL.Scheme != "https"
		if !same || dropsTLS || len(via) >= maxRedirects {
			return http.ErrUseLastResponse
		}
		if callersCheck != nil {
			return callersCheck(next, via)
		}
		return nil
	}
	return &client
}
