package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

const (
	// idleTimeout is below Apache's keep-alive of 5 s, so that a report does not
	// meet a connection that the server is closing.
	idleTimeout = 4 * time.Second
	answerBytes = 64 << 10 // of a body or its headers; a longer one costs its connection
)

// A verdict is what one request says about its report.
type verdict uint8

const (
	taken       verdict = iota
	gone                // the destination no longer knows the job
	refused             // perhaps for what the report says
	unavailable         // the destination did not get to look at it
	unanswered          // the destination may have acted on it, but did not answer in time
	halfDone            // an error report got 500, which ReCodEx answers when it has stored it and its mail fails
)

type answer struct {
	verdict verdict
	reason  string // empty if taken; never holds the address or the destination's own text
}

// newClient returns a client that speaks only HTTP/1. There, a request that times out
// closes its connection. HTTP/2 would keep a dead connection, and put every request on it.
func newClient(cfg config.Notifier, keepAlive bool) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Client{
		Transport: &http.Transport{
			Protocols:              &protocols,
			Proxy:                  http.ProxyFromEnvironment,
			DisableKeepAlives:      !keepAlive,
			MaxIdleConnsPerHost:    cfg.Concurrency,
			IdleConnTimeout:        idleTimeout,
			TLSHandshakeTimeout:    cfg.Timeout,
			MaxResponseHeaderBytes: answerBytes,
			DisableCompression:     true,
		},
		// A redirect would turn the POST into a GET, and a sign-in page into a success.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// exchange returns the status of the answer to a request, or else 0 and why none came.
func exchange(client *http.Client, request *http.Request, timeout time.Duration) (status int, failure answer) {
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	defer cancel()
	var written atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(info httptrace.WroteRequestInfo) { written.Store(info.Err == nil) },
	})
	status, err := do(client, request.WithContext(ctx))
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		failure = answer{unavailable, fmt.Sprintf("no answer within notifier.timeout (%s)", timeout)}
		if written.Load() {
			failure.verdict = unanswered
		}
	case err != nil:
		failure = answer{unavailable, err.Error()}
	}
	return status, failure
}

func do(client *http.Client, request *http.Request) (status int, err error) {
	request.Header.Set("User-Agent", "evalbroker")
	response, err := client.Do(request)
	if err != nil {
		return 0, errors.Unwrap(err) // without the URL, which may hold a secret
	}
	// The status has settled it. The body is read only to keep the connection.
	_, _ = io.CopyN(io.Discard, response.Body, answerBytes)
	_ = response.Body.Close()
	return response.StatusCode, nil
}

// judge reads a status. The rest is for its reason: who answered, and what mends a refusal and a redirect.
func judge(status int, who, checkLogin, setURL string) answer {
	if status >= 200 && status < 300 {
		return answer{verdict: taken}
	}
	reason := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", who, status, http.StatusText(status)))
	switch status {
	case http.StatusNotFound:
		return answer{gone, reason}
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden:
		return answer{refused, reason + " (if it does so for every report, " + checkLogin + ")"}
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return answer{refused, reason + " (redirects are not followed: " + setURL + " to the final URL)"}
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable:
		return answer{unavailable, reason}
	case http.StatusGatewayTimeout:
		return answer{unanswered, reason}
	}
	return answer{refused, reason}
}
