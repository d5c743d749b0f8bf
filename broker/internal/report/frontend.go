package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

const (
	probeTimeout = 2 * time.Second
	// idleTimeout is below Apache's keep-alive of 5 s, so that a report does not
	// meet a connection that the server is closing.
	idleTimeout = 4 * time.Second
	answerBytes = 64 << 10 // of a body or its headers; a longer one costs its connection
)

// A verdict is what one request says about its report.
type verdict uint8

const (
	taken       verdict = iota
	gone                // the frontend no longer knows the job
	refused             // perhaps for what the report says
	unavailable         // the frontend did not get to look at it
	unanswered          // the frontend may have acted on it, but did not answer in time
	halfDone            // an error report got 500, which ReCodEx answers when it has stored it and its mail fails
)

type answer struct {
	verdict verdict
	reason  string // empty if taken; never holds the address or the frontend's own text
}

// A frontend makes the HTTP requests.
type frontend struct {
	config.Notifier
	poster, prober *http.Client
}

func newFrontend(cfg config.Notifier) *frontend {
	// Each probe dials anew, so that one dead connection is not taken for an outage.
	return &frontend{Notifier: cfg, poster: newClient(cfg, true), prober: newClient(cfg, false)}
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

func (f *frontend) post(ctx context.Context, r Report) answer {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	var written atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(info httptrace.WroteRequestInfo) { written.Store(info.Err == nil) },
	})
	path, form := encode(r)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.Address+path, strings.NewReader(form))
	if err != nil {
		return answer{unavailable, "notifier.address is not a URL"}
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if f.Username != "" || f.Password != "" {
		request.SetBasicAuth(f.Username, f.Password)
	}
	status, err := do(f.poster, request)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		late := answer{unavailable, fmt.Sprintf("no answer within notifier.timeout (%s)", f.Timeout)}
		if written.Load() {
			late.verdict = unanswered
		}
		return late
	case err != nil:
		return answer{unavailable, err.Error()}
	case r.JobID == "" && status == http.StatusInternalServerError:
		return answer{halfDone, "the frontend answered 500 Internal Server Error (ReCodEx does so when it has stored the error and cannot send its e-mail)"}
	}
	return judge(status)
}

func (f *frontend) probe(ctx context.Context) (up bool) {
	ctx, cancel := context.WithTimeout(ctx, min(probeTimeout, f.Timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, f.Address, nil)
	if err != nil {
		return false
	}
	status, err := do(f.prober, request)
	return err == nil && status < http.StatusInternalServerError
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

func encode(r Report) (path, form string) {
	switch {
	case r.JobID == "":
		return "/error", "message=" + url.QueryEscape(r.Message)
	case r.OK:
		return "/job-status/" + segment(r.JobID), "status=OK"
	}
	return "/job-status/" + segment(r.JobID), "status=FAILED&message=" + url.QueryEscape(r.Message)
}

// segment escapes all that a server could read as anything but one part of a path.
func segment(id string) string {
	if id == "." || id == ".." {
		return strings.Repeat("%2E", len(id))
	}
	return strings.ReplaceAll(url.QueryEscape(id), "+", "%20")
}

func judge(status int) answer {
	if status >= 200 && status < 300 {
		return answer{verdict: taken}
	}
	reason := strings.TrimSpace(fmt.Sprintf("the frontend answered %d %s", status, http.StatusText(status)))
	switch status {
	case http.StatusNotFound:
		return answer{gone, reason}
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden:
		return answer{refused, reason + " (if it does so for every report, check notifier.username and notifier.password)"}
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return answer{refused, reason + " (redirects are not followed: set notifier.address to the final URL)"}
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable:
		return answer{unavailable, reason}
	case http.StatusGatewayTimeout:
		return answer{unanswered, reason}
	}
	return answer{refused, reason}
}
