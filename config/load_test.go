package config

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"pgregory.net/rapid"
)

const (
	publicKey = "*000#[111]{222}&3333!4444:5555@6666?7777"
	secretKey = "aaaaabbbbbcccccdddddeeeeefffffggggghhhhh"
)

// isolate hides the developer's own EVALBROKER_ variables from a test.
func isolate(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, envPrefix) {
			t.Setenv(name, "")
			if err := os.Unsetenv(name); err != nil {
				t.Fatal(err)
			}
		}
	}
	t.Setenv("STATE_DIRECTORY", "/state")
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func load(t *testing.T, path string) Config {
	t.Helper()
	cfg, _, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func same(t *testing.T, got, want Config) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func withFile() Config {
	cfg := Default()
	cfg.Clients.Address, cfg.Workers.Address, cfg.Logger.Level = "*", "*", "debug"
	return cfg
}

func TestDefaults(t *testing.T) {
	isolate(t)
	same(t, load(t, ""), Default())
	for _, text := range []string{"", "# nothing\n", "---\n...\n", "monitor:\nworkers:\n  port:\n", "logger: {}"} {
		same(t, load(t, write(t, text)), withFile())
	}
}

func TestReCodExFileHoweverItIsSaved(t *testing.T) {
	isolate(t)
	want := withFile()
	want.Clients = Listener{Address: "localhost", Port: 5002}
	want.Workers.Listener = Listener{Address: "192.0.2.1", Port: 5001}
	want.Workers.PingInterval, want.Workers.MaxLiveness, want.Workers.MaxRequestFailures = 250*time.Millisecond, 9, 2
	want.Monitor = Monitor{Address: "192.0.2.7", Port: 7000}
	want.Notifier.Address = "https://grader.example:4443/v1/reports"
	want.Notifier.Username, want.Notifier.Password = "courier", "a:b@c #d"
	want.Logger = Logger{File: "/var/log/grader/dispatch", Level: "warn", MaxSize: 2_000_000, Rotations: 7}

	text := read(t, "../testdata/config/recodex.yml")
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, saved := range map[string]string{
		"clean":    text,
		"CRLF":     strings.ReplaceAll(text, "\n", "\r\n"),
		"BOM":      "\ufeff" + text,
		"UTF-16":   string(wide),
		"spaced":   strings.ReplaceAll(text, "\n", "  \n\n"),
		"quoted":   strings.NewReplacer("5001", `"5001"`, "250", "' 250 '").Replace(text),
		"capitals": strings.NewReplacer("logger", "Logger", "warn", "WARNING", "max-size", "MAX_SIZE").Replace(text),
		"units":    strings.NewReplacer("250", "250ms", "2000000", "2 MB", "dispatch", "dispatch.log").Replace(text),
	} {
		t.Run(name, func(t *testing.T) { same(t, load(t, write(t, saved)), want) })
	}
}

func TestFurtherKeys(t *testing.T) {
	isolate(t)
	prefix := netip.MustParsePrefix
	want := withFile()
	want.Clients.Allow = []netip.Prefix{prefix("192.0.2.10/32"), prefix("198.51.100.0/24"), prefix("2001:db8::/32")}
	want.Workers.Grace, want.Workers.Allow = 2*time.Minute, []netip.Prefix{prefix("192.0.2.0/24")}
	want.Workers.CurvePort, want.Workers.CurveKeys, want.Curve.SecretKey = 9661, []string{publicKey}, secretKey
	want.Store.Engine, want.Store.URL, want.Store.MaxLag = EnginePostgres, "postgres://grader:hush@db.example/jobs", time.Second/2
	want.History = History{MaxAge: 720 * time.Hour, MaxJobs: 1e6, MaxBytes: 1.5e9, MinFree: want.History.MinFree}
	want.HTTP = HTTP{Address: "::", Port: 9659, Token: "0x10", Hosts: []string{"broker.example", "broker.example:8443"}}
	want.WebSocket = WebSocket{Address: "*", Port: 4567}
	want.Scheduling.BurstGap, want.Scheduling.QuarantineAfter = 300*time.Millisecond, 0
	want.Scheduling.Tenants = []Tenant{{Name: "Exam", Weight: 2.5}, {Name: "*", MaxRunning: 8, MaxQueued: 1000}}
	want.Scheduling.Rules = []Rule{{ID: "reference_*", Headers: []string{"env=C"}, Options: []string{"priority=-10", "needs.memory=4GiB"}}}
	want.Limits.FrameBytes = 512 << 10
	got := load(t, "../testdata/config/further.yml")
	same(t, got, want)
	for _, secret := range []string{secretKey, "hush", "0x10"} {
		if strings.Contains(got.String(), secret) {
			t.Errorf("String shows %q", secret)
		}
	}
}

func TestEitherKeyTurnsTheWebSocketOn(t *testing.T) {
	isolate(t)
	for text, want := range map[string]WebSocket{
		"{port: 8000}":                  {"127.0.0.1", 8000},
		"{address: localhost}":          {"localhost", 4567},
		"{address: localhost, port: 0}": {"localhost", 0},
		"{address: off, port: 8000}":    {"", 8000},
	} {
		if got := load(t, write(t, "websocket: "+text)).WebSocket; got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestNotifierAddress(t *testing.T) {
	isolate(t)
	for text, want := range map[string]string{
		"address: 127.0.0.1/r/, port: 81":     "http://127.0.0.1:81/r",
		"address: 'localhost:4000'":           "http://localhost:4000",
		"address: 'HTTPS://a.example//'":      "https://a.example",
		"address: 'http://[::1]:1', port: 2":  "http://[::1]:2",
		"address: 'http://a:1/b%2Fc',port: 0": "http://a:1/b%2Fc",
		"address: '', port: 443":              "",
	} {
		if got := load(t, write(t, "notifier: {"+text+"}")).Notifier.Address; got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	got := load(t, write(t, "notifier: {address: 'http://u:p%40@a.example/r'}")).Notifier
	if got.Address != "http://a.example/r" || got.Username != "u" || got.Password != "p@" {
		t.Errorf("credentials in the URL gave %+v", got)
	}
}

func TestPasswordsStayAsTyped(t *testing.T) {
	isolate(t)
	check := func(password string) {
		if got := load(t, write(t, "notifier:\n  password: "+password)).Notifier.Password; got != password {
			t.Errorf("got %q, want %q", got, password)
		}
	}
	for _, password := range []string{"007123", "1.10", "1e3", "0x1F", "1_000", "True", "off", "2024-01-02", "12:30", ".inf"} {
		check(password)
	}
	numberLike := rapid.StringMatching(`[0-9+][0-9_.eExob+-]{0,20}`)
	for seed := range 50 {
		check(numberLike.Example(seed))
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	isolate(t)
	cfg := load(t, write(t, "clients: &shared {address: localhost, port: 1}\nworkers: {<<: *shared, port: 2}"))
	if cfg.Workers.Address != "localhost" || cfg.Workers.Port != 2 {
		t.Errorf("got %+v", cfg.Workers)
	}
}

func TestEnvironmentOverridesTheFile(t *testing.T) {
	isolate(t)
	t.Setenv("HOME", "/home/u")
	for name, value := range map[string]string{
		"WORKERS_PORT": "1234", "WORKERS_MAX_LIVENESS": "", "WORKERS_ALLOW": "10.0.0.1, 10.1.0.0/16",
		"LOGGER_MAX_SIZE": "1KiB", "NOTIFIER_PORT": "99", "MONITOR": "stray", "STORE_PATH": "~/jobs",
		"SCHEDULING_TENANTS": `[{"name": "a", "weight": 3}]`,
	} {
		t.Setenv(envPrefix+name, value)
	}
	cfg := load(t, "../testdata/config/recodex.yml")
	got := []any{cfg.Workers.Port, cfg.Workers.MaxLiveness, len(cfg.Workers.Allow), cfg.Logger.MaxSize,
		cfg.Notifier.Address, cfg.Monitor.Port, cfg.Store.Path, cfg.Scheduling.Tenants}
	want := []any{1234, 9, 2, int64(1024),
		"https://grader.example:99/v1/reports", 7000, "/home/u/jobs", []Tenant{{Name: "a", Weight: 3}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	t.Setenv("EVALBROKER_WORKERS_PORT", "x")
	_, _, err := Load("../testdata/config/recodex.yml")
	if want := `EVALBROKER_WORKERS_PORT: workers.port: "x" is not a port (1-65535)`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestSecretsFromFiles(t *testing.T) {
	isolate(t)
	secret := write(t, "\ufefffrom-file\r\n")
	cfg := load(t, write(t, "notifier: {password_file: "+secret+"}\ncurve: {secret_key_file: "+write(t, secretKey+"\n")+"}\n"+
		"events: {curve_keys_file: "+write(t, publicKey+"\r\n\r\n"+secretKey+"\r\n")+"}"))
	if cfg.Notifier.Password != "from-file" || cfg.Curve.SecretKey != secretKey ||
		!slices.Equal(cfg.Events.CurveKeys, []string{publicKey, secretKey}) {
		t.Errorf("got %#v", cfg)
	}

	t.Setenv("EVALBROKER_HTTP_TOKEN_FILE", secret)
	t.Setenv("EVALBROKER_NOTIFIER_PASSWORD", "from-environment")
	cfg = load(t, write(t, "http: {token: inline}\nnotifier: {password_file: /absent}"))
	if cfg.HTTP.Token != "from-file" || cfg.Notifier.Password != "from-environment" {
		t.Errorf("the environment did not win: %q, %q", cfg.HTTP.Token, cfg.Notifier.Password)
	}
}

func TestReadKey(t *testing.T) {
	if key, err := ReadKey(write(t, "\ufeff"+publicKey+"\r\n")); key != publicKey || err != nil {
		t.Errorf("got %q, %v", key, err)
	}
	for _, text := range []string{"", secretKey[1:], secretKey + "\n" + secretKey, "%%%%%" + secretKey[5:], "~" + secretKey[1:]} {
		path := write(t, text)
		if _, err := ReadKey(path); err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "ccccc") {
			t.Errorf("%q: want an error with the file and without the key, got %v", text, err)
		}
	}
}

func TestWarnings(t *testing.T) {
	isolate(t)
	t.Setenv("EVALBROKER_WORKERS_PROT", "1")
	t.Setenv("EVALBROKER_OUTPUT", "/a/job's")
	path := write(t, `
clients: {allow: 10.0.0.1, prot: 1}
workers: {curve_keys: '`+publicKey+`', curve_port: 1}
events: {address: "*", curve_keys: '`+publicKey+`'}
curve: {secret_key: `+secretKey+`}
store: {url: x}
extra: {a: b}`)
	_, got, err := Load(path)
	want := []string{
		path + ": clients.prot: unknown key, ignored",
		path + ": extra.a: unknown key, ignored",
		"EVALBROKER_WORKERS_PROT: unknown variable, ignored",
		path + ": workers.address: port 9657 is open to anyone who can reach it; restrict it with workers.allow or workers.curve_keys",
		path + ": store.url: ignored, because store.engine is disk and not postgres",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
	path = write(t, "")
	if _, got, _ := Load(path); !slices.Contains(got, path+": the file has no settings") {
		t.Errorf("an empty file gave %q", got)
	}
}

func TestANoBreakSpaceMayPrecedeAUnit(t *testing.T) {
	isolate(t)
	cfg := load(t, write(t, "history: {max_bytes: 1.5\u00a0GB}\noutputs: {max_bytes: 2\u202fKiB}"))
	if cfg.History.MaxBytes != 1_500_000_000 || cfg.Outputs.MaxBytes != 2048 {
		t.Errorf("got %d and %d", cfg.History.MaxBytes, cfg.Outputs.MaxBytes)
	}
}
