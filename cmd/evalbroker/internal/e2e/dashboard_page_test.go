package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/evalbroker/evalbroker/protocol"
)

// These tests are of what every view shares: the keyboard, escaping, sign-in, banners and polling.

func TestDashboardWorksByKeyboard(t *testing.T) {
	r := startDashboardRig(t, "")
	r.pause(true)
	r.submit("first", "true")
	r.submit("second", "true")
	d := openDashboard(t, r.URL, "overview")
	d.see("h1", "Overview")
	d.see("[aria-label='Queue depth'] .plot")
	d.until(`() => (document.querySelector("[aria-label='Queue depth'] .plot").focus(), true)`)
	d.keys(kb.ArrowLeft)
	d.until(`() => /\d\d:\d\d:\d\d/.test(document.querySelector("[aria-label=Throughput] header").innerText)`)
	d.press("evalbroker")
	d.tabTo("Jobs")
	d.keys(kb.Enter)
	d.see("h1", "Jobs")

	d.tabTo("Cancel first")
	d.keys(kb.Enter)
	d.see("dialog", "first")
	d.keys(kb.Escape)
	d.gone("dialog")
	r.submit("third", "true")
	d.see("tbody", "third")
	if !d.focusIsOn("Cancel first") || r.job("first").State != protocol.Queued {
		t.Fatal("want the job untouched after Escape, and the focus still on its button after a refresh")
	}
	d.keys(kb.Enter)
	d.see("dialog", "first", "No other job ends with it")
	d.keys("typed" + kb.Enter)
	d.see("tr", "first", "cancelled", "typed")

	// A refresh keeps typed text, and a selection even when its row leaves the list.
	d.press("queued")
	d.gone("tr", "first")
	d.fill("tenant", "half a wo")
	d.until(`() => (getSelection().selectAllChildren(document.querySelector("a[title=second]")), true)`)
	r.pause(false)
	d.see("main", "No job matches")
	if !d.is(`() => getSelection().toString().trim() === "second" && document.querySelector("[name=tenant]").value === "half a wo"`) {
		t.Error("a refresh took the selection or the typed text")
	}
}

func TestDashboardShowsUsersTextAsText(t *testing.T) {
	r := startDashboardRig(t, "")
	markup := `<script>console.error("ran")</script><img src=x>`
	long := markup + strings.Repeat("W", 150)
	r.StartWorker(long, "--header", "env="+long)
	r.submit(long, `printf '%s' "$EVALBROKER_JOB_ID" | tee /dev/fd/3; exit 1`, "env="+long, "meta.tenant="+long, "meta.eb.batch="+long)
	r.await(long, protocol.Failed)
	r.pause(true)
	r.submit("waits", "true", "env="+long, "meta.tenant="+long)
	d := openDashboard(t, r.URL, "jobs")

	for _, id := range []string{"..", "-", "a/b?c=d&e#f%2F +ž", markup} {
		r.submit(id, "true")
		d.visit("jobs?" + url.Values{"id": {id}}.Encode())
		d.press(id)
		d.until(`id => document.querySelector("h1").textContent === id`, id)
		d.press("Cancel")
		d.confirm("Cancel the job")
		r.await(id, protocol.Cancelled)
	}

	routes := [][2]string{
		{"overview", "Overview"}, {"queues", "Queues"}, {"jobs", "Jobs"}, {"workers", "Workers"},
		{"failures", "Failures"}, {"job?id=" + url.QueryEscape(long), long},
		{"batches", "Batches"}, {"batch?name=" + url.QueryEscape(long), long},
	}
	for _, route := range routes {
		d.visit(route[0])
		d.see("h1", route[1])
		d.see("main", long)
		for _, width := range []int64{360, 1024, 1440} {
			d.do(chromedp.EmulateViewport(width, 800))
			if d.is(`() => document.documentElement.scrollWidth > document.documentElement.clientWidth`) {
				t.Errorf("%.10s is wider than a screen of %d pixels", route[0], width)
			}
		}
		if d.is(`() => document.querySelector("main script, main img")`) {
			t.Errorf("%.10s made elements of users' text", route[0])
		}
	}
}

func TestDashboardsNarrowMenuStaysInPlace(t *testing.T) {
	t.Parallel()
	d := openDashboard(t, StartBroker(t, "").URL, "overview")
	d.do(chromedp.EmulateViewport(390, 800))
	const places = `JSON.stringify([...document.querySelectorAll(".menu a")].map(link => [link.offsetLeft, link.offsetTop]))`
	d.see("h1", "Overview")
	d.is(`() => globalThis.before = ` + places)
	d.press("Workers")
	d.see("h1", "Workers")
	if !d.is(`() => before === ` + places) {
		t.Error("the menu's links moved when another page opened")
	}
}

func TestDashboardSignsIn(t *testing.T) {
	t.Parallel()
	const token = "a-long-enough-token-for-the-test"
	b := StartBroker(t, "http: {token: "+token+"}\n")
	d := openDashboard(t, b.URL, "workers", "status of 401")
	d.fill("token", "wrong")
	d.keys(kb.Enter)
	d.see("[role=alert]", "not this broker's token")
	d.fill("token", token)
	d.do(chromedp.Click(chromedp.CSS("button")))
	d.see("h1", "Workers")
	if d.is(`token => (document.cookie + JSON.stringify([localStorage, sessionStorage]) + location).includes(token)`, token) {
		t.Error("scripts can read the token")
	}

	downloads := t.TempDir()
	callBrowserTab(d, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: "allow", DownloadPath: downloads, BrowserContextID: chromedp.FromContext(d.ctx).BrowserContextID,
	})
	d.press("Backup")
	Eventually(t, "the backup", func() bool {
		files, _ := filepath.Glob(filepath.Join(downloads, "*.db"))
		return len(files) == 1
	})

	// A browser sends a host's cookies to all of its ports.
	neighbour := StartBroker(t, "http: {token: "+token+"}\n")
	other := newDashboardTab(d.ctx, t, neighbour.URL, "queues", d.excused, chromedp.WithNewWindow(false))
	other.fill("token", token)
	other.press("Sign in")
	other.press("Sign out")
	other.see("h1", "Sign in")

	callBrowserTab(d, page.BringToFront, cdp.Empty{})
	d.do(chromedp.Reload())
	d.see("h1", "Workers")
	jar, err := chromedp.Call(d.ctx, network.GetCookies, network.GetCookiesParams{URLs: []string{b.URL + "/api/v1/session"}})
	if err != nil || len(jar.Cookies) != 1 {
		t.Fatalf("want one cookie, got %+v, %v", jar, err)
	}
	d.press("Sign out")
	d.see("h1", "Sign in")

	req, err := http.NewRequestWithContext(Context(t), http.MethodGet, b.URL+"/api/v1/backup", nil)
	must(t, err)
	req.Header.Set("Cookie", jar.Cookies[0].Name+"="+jar.Cookies[0].Value)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusUnauthorized {
		t.Errorf("after the sign-out, a copy of the cookie got %s", resp.Status)
	}
}

func TestDashboardBannersBehindAProxy(t *testing.T) {
	r := startDashboardRig(t, "")
	target, err := url.Parse(r.URL)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.StripPrefix("/broker", proxy))
	t.Cleanup(server.Close)
	d := openDashboard(t, server.URL+"/broker", "overview", "status of 502", "status of 503")

	d.press("Pause")
	d.confirm("Pause")
	d.see(".banner", "Paused")
	d.press("Freeze")
	d.confirm("Freeze")
	d.see(".banner", "Paused and frozen")
	if overview, err := r.API().Overview(Context(t)); err != nil || !overview.Paused || !overview.Frozen {
		t.Errorf("want a paused and frozen broker, got %+v, %v", overview, err)
	}
	d.press("Unfreeze")
	d.gone(".banner", "frozen")

	r.Kill()
	d.see(".banner", "Connection lost")
	r.Start()
	d.see(".banner", "Paused")
	d.press("Resume")
	d.gone(".banner")
}

func TestDashboardWarnsOfTheFrontendAndTheStore(t *testing.T) {
	frontend := StartFrontend(t)
	frontend.Refuse(http.StatusBadGateway)
	r := startDashboardRig(t, frontend.YAML())
	r.submit("unlucky", "exit 75")
	d := openDashboard(t, r.URL, "overview")
	d.see(".banner", "The frontend is down")

	must(t, exec.CommandContext(Context(t), "prlimit", "--pid", fmt.Sprint(r.Pid()), "--fsize=1").Run())
	r.Run("submit", "true")
	d.see(".banner", "The store is failing", "file too large")
}

func TestDashboardRestsWhileHidden(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "")
	hidden := openDashboard(t, b.URL, "queues")
	hidden.see("h1", "Queues")
	shown := hidden.another("queues")
	callBrowserTab(shown, page.BringToFront, cdp.Empty{})
	hidden.until(`() => document.hidden`)

	// The other tab is the clock: it polls as often as this one would.
	before, since := hidden.polls(), shown.polls()
	Eventually(t, "two polls of the tab in front", func() bool { return shown.polls() >= since+2 })
	if after := hidden.polls(); after != before {
		t.Errorf("the hidden tab polled %d times", after-before)
	}
	callBrowserTab(hidden, page.BringToFront, cdp.Empty{})
	Eventually(t, "the tab to poll again", func() bool { return hidden.polls() > before })
}
