// Package batch follows a batch to its end, and collects its jobs' files. It has no commands or
// flags of its own.
package batch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol/api"
)

const (
	longestPause = 500 * time.Millisecond // between two questions
	patience     = 30 * time.Second       // for one answer
	linePeriod   = 5 * time.Second        // the least between two lines of progress off a terminal
)

// Follow shows a batch's progress until none of its jobs is live. Once it has seen the batch, it
// rides out an absence of the broker. If ctx ends first, the error says how to return or cancel.
func Follow(ctx context.Context, c *api.Client, name string, out io.Writer) (api.Batch, error) {
	b, err := c.Batch(ctx, name)
	if err != nil {
		return b, err
	}
	status := terminal.NewStatus(out, linePeriod)
	defer status.Clear()
	away := false
	for pause := 20 * time.Millisecond; b.Queued+b.Running > 0; pause = min(2*pause, longestPause) {
		status.Show(b.Total-b.Queued-b.Running, b.Total, append(timeLeft(b), counts(b)...))
		select {
		case <-ctx.Done():
			return b, leftRunning(name)
		case <-time.After(pause):
		}
		asking, cancel := context.WithTimeout(ctx, patience)
		now, err := c.Batch(asking, name)
		cancel()
		switch {
		case err == nil:
			b, away = now, false
		case ctx.Err() != nil:
		case !passing(err):
			return b, err
		case !away:
			away = true
			status.Clear()
			fmt.Fprintln(out, "evalbroker: waiting for the broker:", terminal.Clean(err.Error()))
		}
	}
	return b, nil
}

// passing says whether an error may end with a restart or a takeover.
func passing(err error) bool {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Status == http.StatusServiceUnavailable
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unreachable := errors.AsType[*url.Error](err)
	return !untrusted && (unreachable || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded))
}

func leftRunning(name string) error {
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./") != "" {
		name = "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	return fmt.Errorf("stopped waiting, but the jobs go on\nTo return: evalbroker batch %[1]s --wait\nTo cancel: evalbroker cancel --batch %[1]s", name)
}

// Progress returns a batch's counts that are not 0, and the time left, in words.
func Progress(b api.Batch) string { return strings.Join(append(counts(b), timeLeft(b)...), ", ") }

func counts(b api.Batch) (parts []string) {
	for i, n := range []int{b.Succeeded, b.Failed, b.Cancelled, b.Running, b.Queued} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", []string{"succeeded", "failed", "cancelled", "running", "queued"}[i]))
		}
	}
	return parts
}

// timeLeft is empty if there is no estimate.
func timeLeft(b api.Batch) []string {
	if b.SecondsLeft <= 0 {
		return nil
	}
	return []string{fmt.Sprintf("about %v left", max(time.Second, time.Duration(b.SecondsLeft*float64(time.Second)).Round(time.Second)))}
}
