//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// serveMonitor plays the ReCodEx monitor, and counts what it gets.
func (t *trial) serveMonitor() error {
	l, port, err := listen(t.ctx)
	if err != nil {
		return err
	}
	t.zeromq.monitorPort = port
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go t.countProgress(&zmtp{link: newLink(t.ctx, conn)})
		}
	}()
	return nil
}

func (t *trial) countProgress(z *zmtp) {
	defer z.close()
	if z.greet(property("Socket-Type", "ROUTER")+property("Identity", "recodex-monitor")) != nil {
		return
	}
	for _, err := z.receive(); err == nil; _, err = z.receive() {
		t.monitored.Add(1)
	}
}

// serveFrontend plays the ReCodEx API, which must hear once of each job that it succeeded.
func (t *trial) serveFrontend() error {
	if !t.reports {
		return nil
	}
	l, port, err := listen(t.ctx)
	if err != nil {
		return err
	}
	t.zeromq.frontendPort = port
	routes := http.NewServeMux()
	routes.HandleFunc("POST /", func(_ http.ResponseWriter, r *http.Request) { t.fail(unexpected(r)) })
	routes.HandleFunc("POST /job-status/{id}", func(_ http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("status") != "OK" {
			t.fail(unexpected(r))
		} else if err := t.reported.record(r.PathValue("id"), t.issued.Load()); err != nil {
			t.fail(fmt.Errorf("at the frontend: %w", err))
		}
		t.complete()
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(t.ctx, func() { _ = server.Close() })
	t.spawn(t.ctx, func() error { return server.Serve(l) })
	return nil
}

func unexpected(r *http.Request) error {
	return fmt.Errorf("the frontend got %q at %q", r.PostFormValue("message"), r.URL.Path)
}

// get reads one of the broker's HTTP routes.
func (t *trial) get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d%s", t.zeromq.httpPort, path), nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %.200q", path, response.Status, text)
	}
	return string(text), err
}

// refreshDashboard asks for what the dashboard's pages ask for.
func (t *trial) refreshDashboard(ctx context.Context) error {
	for _, route := range []string{"overview", "classes", "workers", "jobs?state=queued&limit=50"} {
		if _, err := t.get(ctx, "/api/v1/"+route); err != nil {
			return err
		}
	}
	return nil
}

// openDashboard refreshes it now, and then ten times a second.
func (t *trial) openDashboard(ctx context.Context) error {
	t.spawn(ctx, func() (err error) {
		for err == nil && pause(ctx, 100*time.Millisecond) {
			err = t.refreshDashboard(ctx)
		}
		return err
	})
	return t.refreshDashboard(ctx)
}
