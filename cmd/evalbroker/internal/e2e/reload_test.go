package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func rewriteConfig(t *testing.T, b *Broker, yaml string) {
	must(t, os.WriteFile(b.ConfigFile+".new", []byte(patientStore+"\n"+yaml), 0o600))
	must(t, os.Rename(b.ConfigFile+".new", b.ConfigFile))
}

func expectReload(t *testing.T, b *Broker, code int, texts ...string) {
	t.Helper()
	cmd := b.Command("reload")
	cmd.Env = append(cmd.Env, "EVALBROKER_HTTP_TOKEN="+b.Token)
	got := Start(t, cmd).Wait()
	if got.Code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got.Stdout+got.Stderr, text) }) {
		t.Fatalf("reload gave %+v, want %d and %q", got, code, texts)
	}
}

func TestReloadAppliesWhatItCanAndNamesTheRest(t *testing.T) {
	t.Parallel()
	app := startReceiver(t, http.StatusOK)
	b := NewBroker(t, "")
	rewriteConfig(t, b, "colour: red\nhttp: {token: old}\nlogger: {level: info}\nscheduling: {tenants: [{name: a, max_running: 1}]}\ncallbacks:"+app.entry("app", otherSigningSecret))
	b.Token = "old"
	b.Start()
	b.StartWorker("w", "--slots", "2")
	joined := b.joinedAt("w")
	gate, open := newGate(t)
	submitOverHTTP(t, b, "first", gate, "meta.tenant=a")
	submitOverHTTP(t, b, "capped", "true", "meta.tenant=a")
	submitOverHTTP(t, b, "unsigned", "true", "meta.eb.callback=app")
	Eventually(t, "a refused signature", func() bool { return strings.Contains(b.Stderr(), "answered 401") })

	const settings = "http: {token: new}\nlogger: {level: debug}\nlimits: {waiters: 7}\n"
	rewriteConfig(t, b, settings+"scheduling: {tenants: [{name: a, max_running: two}]}")
	expectReload(t, b, 4, "nothing was changed", "scheduling.tenants: entry 1: max_running")
	rewriteConfig(t, b, settings+"clients: {alow: [127.0.0.1]}")
	expectReload(t, b, 4, "nothing was changed", "clients.alow: unknown key; correct it")
	rewriteConfig(t, b, "logger: {level: debug}")
	expectReload(t, b, 4, "nothing was changed", "no token left")
	must(t, os.WriteFile(b.ConfigFile, []byte("---\n# http: {token: old}\n\n"), 0o600))
	expectReload(t, b, 4, "nothing was changed", "is empty")
	must(t, os.Truncate(b.ConfigFile, 0))
	b.Signal(syscall.SIGHUP)
	Eventually(t, "the reason in the log", func() bool { return strings.Count(b.Stderr(), "nothing has changed: "+b.ConfigFile+" is empty") == 2 })
	awaitJobState(t, b, "capped", protocol.Queued)

	rewriteConfig(t, b, settings+"colour: red\nscheduling: {rules: [{id: 'ruled*', options: [callback=later]}]}\ncallbacks:"+
		app.entry("app", signingSecret)+app.entry("later", signingSecret))
	expectReload(t, b, 0, "colour: unknown key",
		"applied callbacks, logger.level, http.token, scheduling.tenants, scheduling.rules; a restart is needed for limits.waiters\n")
	if _, err := b.API().Overview(Context(t)); err == nil {
		t.Error("the old token still works")
	}
	b.Token = "new"
	awaitJobState(t, b, "capped", protocol.Succeeded)
	app.await("unsigned")
	if strings.Contains(b.Stderr(), "job accepted") {
		t.Error("the log had debug lines before they were asked for")
	}
	submitOverHTTP(t, b, "ruled", "true")
	app.await("ruled")
	Eventually(t, "a debug line", func() bool { return strings.Contains(b.Stderr(), "job accepted") })

	app.answer(http.StatusServiceUnavailable)
	submitOverHTTP(t, b, "stranded", "true", "meta.eb.callback=app")
	Eventually(t, "a try", func() bool { return len(app.tries("stranded")) > 0 })
	rewriteConfig(t, b, settings)
	expectReload(t, b, 0, "applied callbacks")
	if _, err := b.API().Submit(Context(t), api.Submission{Headers: []string{"meta.eb.callback=app"}}); err == nil {
		t.Error("a callback that is gone was accepted")
	}
	app.answer(http.StatusOK)
	rewriteConfig(t, b, settings+"callbacks:"+app.entry("app", signingSecret))
	b.Signal(syscall.SIGHUP)
	app.await("stranded")

	open()
	if job := awaitJobState(t, b, "first", protocol.Succeeded); len(job.Attempts) != 1 || !b.joinedAt("w").Equal(joined) {
		t.Errorf("the reloads disturbed the worker, or its job: %+v", job)
	}
}

func TestReloadRevokesAKeyAndAnAddress(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	keygen := func(name string) string { return strings.TrimSpace(Run(t, "keygen", filepath.Join(dir, name)).Stdout) }
	server, kept, gone, added := keygen("broker"), keygen("kept"), keygen("gone"), keygen("added")
	b := NewBroker(t, "")
	configure := func(allow string, keys ...any) {
		rewriteConfig(t, b, fmt.Sprintf("curve: {secret_key_file: %s/broker.key}\nclients: {allow: [%s]}\n", dir, allow)+
			fmt.Sprintf("workers: {curve_keys: [%q, %q]}", keys...))
	}
	join := func(name string) {
		b.StartWorker(name, "--server-key="+server, "--secret-key-file", filepath.Join(dir, name+".key"))
	}
	configure("", kept, gone)
	b.Start()
	join("kept")
	join("gone")
	joined := b.joinedAt("kept")

	configure("127.0.0.2", kept, added)
	expectReload(t, b, 0, "applied clients.allow, workers.curve_keys\n")
	Start(t, b.Command("submit", "--id", "barred", "--", "true"))
	Eventually(t, "the client's refusal", func() bool { return strings.Contains(b.Stderr(), "not in clients.allow") })
	join("added")
	Eventually(t, "the revoked worker to depart", func() bool { return b.joinedAt("gone").IsZero() })
	if _, err := b.API().Job(Context(t), "barred"); err == nil || !b.joinedAt("kept").Equal(joined) {
		t.Error("the barred client was heard, or the worker that stays was dropped")
	}

	configure("127.0.0.1", kept, added)
	b.Signal(syscall.SIGHUP)
	Eventually(t, "the second reload", func() bool { return strings.Count(b.Stderr(), "settings reloaded") == 2 })
	if got := b.Run("submit", "--wait", "--file", b.ConfigFile, "--", "test -s config.yml"); got.Code != 0 {
		t.Errorf("submit gave %+v", got)
	}
}
