package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

// A progressDialog is a WebSocket in Chromium. Like the ReCodEx web app, it hears only
// of the opening, messages and errors.
type progressDialog struct {
	t   *testing.T
	ctx context.Context
}

func openProgressDialog(t *testing.T, port int, id string) progressDialog {
	t.Helper()
	browser, err := chromium()
	must(t, err)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><script>
			const heard = [], socket = new WebSocket("ws://127.0.0.1:%d");
			socket.onopen = () => { socket.send(%q); heard.push("open"); };
			socket.onmessage = (message) => heard.push(JSON.parse(message.data).command);
			socket.onerror = () => heard.push("error");
		</script>`, port, id)
	}))
	t.Cleanup(site.Close)
	bounded, cancel := context.WithTimeout(browser, 5*Patience)
	t.Cleanup(cancel)
	ctx, closeTab := chromedp.NewContext(bounded, chromedp.WithNewBrowserContext())
	t.Cleanup(closeTab)
	must(t, chromedp.Do(ctx, chromedp.Navigate(site.URL)))
	return progressDialog{t, ctx}
}

func (d progressDialog) awaitHeard(want string) {
	d.t.Helper()
	Eventually(d.t, "the page to have heard: "+want, func() bool {
		heard, err := chromedp.Run(d.ctx, chromedp.Evaluate[string](`heard.join(" ")`))
		must(d.t, err)
		return heard == want
	})
}

func TestAStopEndsProgressDialogs(t *testing.T) {
	t.Parallel()
	port := FreePort(t)
	b := StartBroker(t, fmt.Sprintf("websocket: {address: 127.0.0.1, port: %d}\n", port))
	dialog := openProgressDialog(t, port, "queued")
	dialog.awaitHeard("open")
	b.Stop()
	dialog.awaitHeard("open error")
}

func TestAStandbyKeepsNoProgressDialogWaiting(t *testing.T) {
	t.Parallel()
	link, port := pgtest.NewProxy(t, pgtest.Start(t).NewDatabase(t)), FreePort(t)
	b := onPostgres(NewBroker(t, fmt.Sprintf("websocket: {address: 127.0.0.1, port: %d}\n", port)), link.URL)
	b.Launch()
	awaitLead(t, b)
	dialog := openProgressDialog(t, port, "queued")
	dialog.awaitHeard("open")
	link.Cut()
	dialog.awaitHeard("open error")
	openProgressDialog(t, port, "queued").awaitHeard("error")
	link.Mend()
	awaitLead(t, b)
	openProgressDialog(t, port, "queued").awaitHeard("open")
}
