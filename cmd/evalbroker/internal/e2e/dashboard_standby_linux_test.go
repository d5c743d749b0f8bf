package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp/kb"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

func TestDashboardOnAStandbyBehindTLS(t *testing.T) {
	t.Parallel()
	const token = "a-long-enough-token-for-the-test"
	database := pgtest.Start(t).NewDatabase(t)
	newBroker := func() *Broker {
		b := onPostgres(NewBroker(t, "http: {token: "+token+"}\n"), database, longLease)
		b.Token = token
		return b
	}
	leader, standby := dashboardRig{Broker: newBroker()}, newBroker()
	leader.Launch()
	awaitLead(t, leader.Broker)
	launchStandby(t, standby)
	worker := leader.StartWorker("w1")
	leader.submit("before", "exit 1")
	leader.await("before", protocol.Failed)
	worker.Stop()

	target, err := url.Parse(standby.URL)
	must(t, err)
	proxy := httptest.NewTLSServer(http.StripPrefix("/tools/broker", httputil.NewSingleHostReverseProxy(target)))
	t.Cleanup(proxy.Close)
	d := openDashboard(t, proxy.URL+"/tools/broker", "overview", "status of 401", "status of 503")
	d.fill("token", token)
	d.keys(kb.Enter)
	d.see(".banner", "Standby", "does not lead")
	d.press("Backup")
	d.see(".toast.bad", "The backup failed", "does not lead")

	leader.Stop()
	d.see(".tile", "Failed 1 last hour")
	d.press("Pause")
	d.confirm("Pause")
	d.see(".banner", "Paused")

	d.press("Submit a job")
	d.see("dialog")
	d.another("queues").press("Sign out")
	callBrowserTab(d, page.BringToFront, cdp.Empty{})
	d.see("h1", "Sign in")
	d.gone("dialog")
}
