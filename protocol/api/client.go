package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A Client calls the HTTP API. It is safe for concurrent use, and sends no
// request twice. A broker's refusal is an [*Error], and a failure to reach
// one is a [*url.Error]. So is a redirect, unless it leads to the same request
// at another address.
type Client struct {
	// URLs are the brokers, such as http://127.0.0.1:9659. Of several, each call
	// goes to the one that leads.
	URLs  []string
	Token string       // the broker's http.token, if it has one
	HTTP  *http.Client // nil means [http.DefaultClient]
}

// leader asks all brokers at once, so that a hung one delays nothing.
func (c *Client) leader(ctx context.Context) (string, error) {
	switch len(c.URLs) {
	case 0:
		return "", errors.New("the client has no URL")
	case 1:
		return c.URLs[0], nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	type answer struct {
		base string
		err  error
	}
	answers := make(chan answer, len(c.URLs))
	for _, base := range c.URLs {
		go func() {
			resp, err := c.send(ctx, http.MethodGet, base, "/leader", nil)
			if err == nil {
				_, err = io.Copy(io.Discard, io.LimitReader(resp.Body, maxErrorBytes))
				_ = resp.Body.Close()
			}
			answers <- answer{base, err}
		}()
	}
	message := "no broker leads"
	for range c.URLs {
		a := <-answers
		if a.err == nil {
			return a.base, nil
		}
		message += fmt.Sprintf("; %s: %v", a.base, a.err)
	}
	return "", &Error{Status: http.StatusServiceUnavailable, Message: message}
}

const maxErrorBytes = 64 << 10

// A body is the content of a request.
type body struct {
	content     io.Reader
	size        int64 // -1 if it is not known
	contentType string
}

// send returns the broker's answer if that is a success. The request's body may be nil.
func (c *Client) send(ctx context.Context, method, base, path string, in *body) (*http.Response, error) {
	var content io.Reader
	if in != nil {
		content = in.content
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(base, "/")+path, content)
	if err != nil {
		return nil, err
	}
	if in != nil {
		req.ContentLength = in.size
		req.Header.Set("Content-Type", in.contentType)
	}
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	resp, err := c.httpClient(path).Do(req)
	if err != nil {
		return nil, err
	}
	isPage := strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
	if resp.StatusCode < http.StatusMultipleChoices && !isPage {
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, failure(req, resp)
}

// failure explains an answer that is not the broker's success.
func failure(req *http.Request, resp *http.Response) error {
	foreign := func(format string, detail any) error { // This is no broker's answer.
		return &url.Error{Op: req.Method, URL: req.URL.Redacted(), Err: fmt.Errorf("%s: "+format, resp.Status, detail)}
	}
	target, err := resp.Location()
	if err == nil && resp.StatusCode/100 == 3 {
		return foreign("the server points to %.500q, which is not followed; use the broker's final URL", target.Redacted())
	}
	refusal := &Error{Status: resp.StatusCode}
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
	if resp.StatusCode < http.StatusMultipleChoices {
		return foreign("a web page came in place of the broker's answer: %.200q", bytes.TrimSpace(text))
	}
	if json.Unmarshal(text, refusal) != nil || refusal.Message == "" {
		return foreign("%.200q", bytes.TrimSpace(text))
	}
	return refusal
}

// exchange sends a request to the leader.
func (c *Client) exchange(ctx context.Context, method, path string, in *body) (*http.Response, error) {
	base, err := c.leader(ctx)
	if err != nil {
		return nil, err
	}
	return c.send(ctx, method, base, "/api/v1"+path, in)
}

// open sends a value as JSON, or nothing for nil, and returns the body of the answer.
func (c *Client) open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	var request *body
	if in != nil {
		data, err := json.Marshal(in)
		if err != nil {
			return nil, err
		}
		request = &body{bytes.NewReader(data), int64(len(data)), "application/json"}
	}
	resp, err := c.exchange(ctx, method, path, request)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

func call[T any](ctx context.Context, c *Client, method, path string, in any) (out T, err error) {
	answer, err := c.open(ctx, method, path, in)
	if err != nil {
		return out, err
	}
	defer answer.Close()
	return decodeAnswer[T](answer, method, path)
}

func decodeAnswer[T any](answer io.Reader, method, path string) (out T, err error) {
	if err := json.NewDecoder(answer).Decode(&out); err != nil {
		return out, fmt.Errorf("reading the answer to %s %s: %w", method, path, err)
	}
	return out, nil
}

func get[T any](ctx context.Context, c *Client, path string) (T, error) {
	return call[T](ctx, c, http.MethodGet, path, nil)
}

func post[T any](ctx context.Context, c *Client, path string, in any) (T, error) {
	return call[T](ctx, c, http.MethodPost, path, in)
}

// query encodes the values that are not empty.
func query(values url.Values) string {
	for key, v := range values {
		if len(v) == 1 && v[0] == "" {
			delete(values, key)
		}
	}
	return "?" + values.Encode()
}
