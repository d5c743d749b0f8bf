package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// A dashboardTab is the dashboard in headless Chromium. Its test fails if the
// page writes to the console or requests anything outside its own address.
type dashboardTab struct {
	t    testing.TB
	ctx  context.Context
	base string

	mu       sync.Mutex
	requests []string
	excused  []string
}

// stopChromium is for TestMain.
var stopChromium = func() {}

// chromium is started once, since that costs more than most tests do.
var chromium = sync.OnceValues(func() (context.Context, error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return nil, fmt.Errorf("the dashboard's tests need Chromium, such as Debian's package chromium: %w", err)
	}
	// chromedp turns background networking off, and the sandbox only for root.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WindowSize(1440, 900),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("ignore-certificate-errors", true), // for the tests' own proxy, the only host that it can reach
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(Patience))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	browser, cancel := chromedp.NewContext(allocator)
	stopChromium = func() { cancel(); stop() }
	return browser, chromedp.Do(browser)
})

// testClock makes the page poll four times as often, and keeps a toast until the
// next one, however slow the machine is.
const testClock = `{
	const real = setTimeout;
	globalThis.setTimeout = (run, delay, ...args) => real(run, delay <= 2000 ? delay / 4 : 600_000, ...args);
}`

// openDashboard loads base/#/route, with cookies and storage of its own. Chromium logs
// each failed request, so a test names those that it causes, as in "status of 401".
func openDashboard(t testing.TB, base, route string, excused ...string) *dashboardTab {
	t.Helper()
	browser, err := chromium()
	must(t, err)
	bounded, cancel := context.WithTimeout(browser, 5*Patience)
	t.Cleanup(cancel)
	return newDashboardTab(bounded, t, base, route, excused, chromedp.WithNewBrowserContext())
}

// another opens a tab in front of this one.
func (d *dashboardTab) another(route string) *dashboardTab {
	return newDashboardTab(d.ctx, d.t, d.base, route, d.excused, chromedp.WithNewWindow(false))
}

func newDashboardTab(parent context.Context, t testing.TB, base, route string, excused []string, options ...chromedp.ContextOption) *dashboardTab {
	d := &dashboardTab{t: t, base: base, excused: excused}
	ctx, cancel := chromedp.NewContext(parent, append(options, chromedp.WithListener(d.record))...)
	d.ctx = ctx
	messages := chromedp.Console(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		for message, err := range messages {
			expected := slices.ContainsFunc(excused, func(text string) bool { return strings.Contains(message.Text, text) })
			if err == nil && !expected && message.Type != "debug" {
				t.Errorf("the console says: %s (%s)", message, message.URL)
			}
		}
	})
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string](`location.hash + "\n" + document.body.innerText`))
			t.Logf("the page shows: %.4000s", text)
		}
		cancel()
		reader.Wait()
		if all, own := d.requested(""), d.requested(base+"/"); own == 0 || own != all {
			t.Errorf("want requests only to %s, got %q", base, d.requests)
		}
	})
	d.do()
	callBrowserTab(d, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: testClock})
	d.visit(route)
	return d
}

func (d *dashboardTab) record(event any) {
	// Chromium draws its own controls, such as a date's, from data: URLs.
	if sent, ok := event.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(sent.Request.URL, "data:") {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.requests = append(d.requests, sent.Request.URL)
	}
}

// requested counts the requests whose URL starts with prefix.
func (d *dashboardTab) requested(prefix string) (count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, url := range d.requests {
		if strings.HasPrefix(url, prefix) {
			count++
		}
	}
	return count
}

func (d *dashboardTab) polls() int { return d.requested(d.base + "/api/v1/overview") }

func (d *dashboardTab) do(steps ...chromedp.Action[chromedp.Void]) {
	d.t.Helper()
	must(d.t, chromedp.Do(d.ctx, steps...))
}

func (d *dashboardTab) visit(route string) {
	d.t.Helper()
	if d.requested("") == 0 {
		d.do(chromedp.Navigate(d.base + "/#/" + route))
	} else {
		d.is(`route => Boolean(location.hash = "#/" + route)`, route)
	}
}

// is calls a JavaScript function in the page, and says whether its result is true.
func (d *dashboardTab) is(function string, args ...string) bool {
	d.t.Helper()
	list, err := json.Marshal(append([]string{}, args...))
	must(d.t, err)
	result, err := chromedp.Run(d.ctx, chromedp.Evaluate[bool](fmt.Sprintf("Boolean((%s)(...%s))", function, list)))
	must(d.t, err)
	return result
}

func (d *dashboardTab) until(function string, args ...string) {
	d.t.Helper()
	pace := time.NewTicker(40 * time.Millisecond)
	defer pace.Stop()
	Eventually(d.t, fmt.Sprintf("%.200q in %s", args, function), func() bool {
		if d.is(function, args...) {
			return true
		}
		<-pace.C
		return false
	})
}

const showsTexts = `(selector, ...texts) => [...document.querySelectorAll(selector)].some(
	e => e.checkVisibility() && texts.every(text => e.innerText.replace(/\s+/g, " ").includes(text)))`

// see waits for an element that shows all the texts.
func (d *dashboardTab) see(selector string, texts ...string) {
	d.t.Helper()
	d.until(showsTexts, append([]string{selector}, texts...)...)
}

// gone waits until no element shows all the texts.
func (d *dashboardTab) gone(selector string, texts ...string) {
	d.t.Helper()
	d.until("(...args) => !("+showsTexts+")(...args)", append([]string{selector}, texts...)...)
}

func (d *dashboardTab) keys(keys string) {
	d.t.Helper()
	d.do(chromedp.KeyEvent(keys))
}

const controlName = `e => e.ariaLabel ?? [...e.childNodes].filter(n => !n.matches?.(".count")).map(n => n.textContent).join("")`

// press activates the button or link of that name once it is enabled. It is in the open dialog if there is one.
func (d *dashboardTab) press(name string) {
	d.t.Helper()
	d.until(`name => {
		const scope = document.querySelector("dialog[open]") ?? document;
		const control = [...scope.querySelectorAll("a, button")].find(e => !e.ariaDisabled && (`+controlName+`)(e) === name);
		control?.focus();
		return control === document.activeElement;
	}`, name)
	d.keys(kb.Enter)
}

// click clicks the middle of a button with the mouse. The second click of a double click has the count 2.
func (d *dashboardTab) click(name string, count int) {
	d.t.Helper()
	at, err := chromedp.Run(d.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`{
		const box = [...document.querySelectorAll("button")].find(e => e.textContent === %q).getBoundingClientRect();
		[box.x + box.width / 2, box.y + box.height / 2];
	}`, name)))
	must(d.t, err)
	d.do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(count)))
}

// confirm presses a dialog's button, and waits for the dialog to close.
func (d *dashboardTab) confirm(name string) {
	d.t.Helper()
	d.see("dialog")
	d.press(name)
	d.gone("dialog")
}

// tabTo presses Tab until the control of that name has the focus.
func (d *dashboardTab) tabTo(name string) {
	d.t.Helper()
	for range 60 {
		if d.keys(kb.Tab); d.focusIsOn(name) {
			return
		}
	}
	d.t.Fatalf("Tab does not reach %q", name)
}

func (d *dashboardTab) focusIsOn(name string) bool {
	d.t.Helper()
	return d.is(`name => (`+controlName+`)(document.activeElement) === name`, name)
}

// fill types over what a field holds.
func (d *dashboardTab) fill(name, text string) {
	d.t.Helper()
	d.until(`name => {
		const field = (document.querySelector("dialog[open]") ?? document).querySelector("[name=" + name + "]");
		field?.focus();
		field?.select();
		return field;
	}`, name)
	callBrowserTab(d, input.InsertText, input.InsertTextParams{Text: text})
}

// callBrowserTab sends one command of the DevTools protocol.
func callBrowserTab[P, R any](d *dashboardTab, command cdp.Command[P, R], params P) {
	d.t.Helper()
	_, err := chromedp.Call(d.ctx, command, params)
	must(d.t, err)
}
