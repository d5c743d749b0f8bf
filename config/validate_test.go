package config

import (
	"strings"
	"testing"
)

func TestRefusals(t *testing.T) {
	isolate(t)
	empty, junk := write(t, "\n"), write(t, "hush")
	tenants := func(list string) string { return "scheduling: {tenants: " + list + "}" }
	rule := func(keys string) string { return "scheduling: {rules: [{" + keys + "}]}" }
	for _, c := range []struct{ text, want string }{
		{"workers: {port: 96570}", "workers.port: 96570 is not a port (1-65535)"},
		{"workers: {port: 9657.0}", `workers.port: "9657.0" is not a port`},
		{"workers: {port: [1]}", "workers.port: want one value"},
		{"workers: {port: {a: 1}}", "workers.port: want one value"},
		{"workers: {max_liveness: 0}", "workers.max_liveness: 0 is not a whole number from 1"},
		{"workers: {ping_interval: 0}", "workers.ping_interval: 0s is not a duration from 1ms"},
		{"workers: {grace: 60}", `workers.grace: "60" is not a duration; write a unit`},
		{"workers: {grace: -1s}", "workers.grace: -1s is not a duration from 0s"},
		{"history: {max_age: 1M}", `history.max_age: "1M" is not a duration`},
		{"logger: {max-size: 10M}", `logger.max-size: "10M" is not a size`},
		{"logger: {max-size: 0}", "logger.max-size: 0 is too small"},
		{"logger: {level: loud}", `logger.level: "loud" is not one of off,`},
		{"queue_manager: dual", `queue_manager: "dual" is not one of single, multi`},
		{"clients: {address: 'tcp://a:1'}", `clients.address: "tcp://a:1" is not an IP address or a host name`},
		{"clients: {address: 127.0.0.256}", `clients.address: "127.0.0.256" is not`},
		{"clients: {address: ''}", `clients.address: "" is not`},
		{"monitor: {address: '*'}", `monitor.address: "*" is not`},
		{"clients: {allow: [10.0.0.1, a.example]}", `clients.allow: entry 2: "a.example" is not an IP address or a network`},
		{"clients: {allow: ''}", "clients.allow: it is empty"},
		{"clients:\n  curve_keys:\n  - #a", "clients.curve_keys: entry 1: it is empty; quote"},
		{"clients: {curve_keys: '" + publicKey + "'}", "clients.curve_keys: CURVE needs the broker's own key"},
		{"clients: {curve_keys_file: " + empty + "}", "clients.curve_keys_file: " + empty + " is empty"},
		{"clients: {curve_port: 1}", "clients.curve_port: no peer could use it"},
		{"curve: {secret_key: hush}", "curve.secret_key: the CURVE key has 4 characters, but a Z85 key has 40"},
		{"notifier: {address: 'ftp://u:hush@a'}", "notifier.address: its scheme must be http or https"},
		{"notifier: {address: 'a/b?token=hush'}", "notifier.address: it must have no ?"},
		{"notifier: {address: 'u:hush@a:x'}", "notifier.address: it is not a URL"},
		{"notifier: {address: 'http:/a'}", "notifier.address: it is not a URL"},
		{"notifier: {address: 'a:70000'}", "notifier.address: its port must be"},
		{"notifier: {username: 'a:b'}", "notifier.username: HTTP Basic"},
		{"notifier: {password: hush, password_file: " + junk + "}", "notifier.password_file: notifier.password is set too"},
		{"notifier: {password_file: /absent}", "notifier.password_file: open /absent: no such file"},
		{"store: {engine: postgres}", "store.url: the postgres engine needs one"},
		{"store: {path: ''}", "store.path: the disk engine needs a directory"},
		{"http: {address: '*'}", `http.address: "*" is not a loopback address, so it needs http.token`},
		{"http: {address: localhost.example}", `http.address: "localhost.example" is not a loopback`},
		{"http: {token: hush hush}", "http.token: a token travels"},
		{"http: {hosts: ['https://a']}", "http.hosts: entry 1:"},
		{"http: {tls_cert: a}", "http.tls_cert: it needs http.tls_key"},
		{"http: {tls_key: a}", "http.tls_key: it needs http.tls_cert"},
		{"http: {tls_cert: " + junk + ", tls_key: " + junk + "}", "http.tls_cert: cannot be used with http.tls_key"},
		{"clients: {port: 9657}", "workers.port: 9657 is also clients.port"},
		{"clients: {address: localhost, port: 9659}", "http.port: 9659 is also clients.port"},
		{"websocket: {port: 9660}", "websocket.port: 9660 is also events.port"},
		{tenants("{name: a}"), "scheduling.tenants: want a list"},
		{tenants("[a]"), "scheduling.tenants: entry 1: want a section"},
		{tenants("[{weight: 1}]"), "scheduling.tenants: entry 1: name: a tenant needs one"},
		{tenants("[{name: a, weight: 0}]"), `scheduling.tenants: entry 1: weight: "0" is not`},
		{tenants("[{name: a, weight: NaN}]"), "scheduling.tenants: entry 1: weight: NaN is not"},
		{tenants("[{name: a}, {name: a}]"), `scheduling.tenants: entry 2: tenant "a" is listed twice`},
		{rule("header: a=b, options: priority=1"), `scheduling.rules: entry 1: "header" is not one of the keys id, headers, options`},
		{rule("id: a"), "scheduling.rules: entry 1: options: a rule needs at least one"},
		{rule("headers: env, options: priority=1"), `scheduling.rules: entry 1: headers: entry 1: "env" is not key=value`},
		{rule("options: prority=1"), `scheduling.rules: entry 1: options: "prority" is not a job option`},
		{rule("options: after=setup"), "scheduling.rules: entry 1: options: after belongs to one job"},
		{rule("options: priority=high"), `scheduling.rules: entry 1: options: option "meta.priority=high": want a whole number`},

		{"- a", "want YAML with sections"},
		{"notifier:\n  password:hush", "notifier: want a section"},
		{"notifier: {password:hush}", `line 1: write "key: value"`},
		{"notifier:\n  password: !hush", "line 2: quote a value that starts with ! or &"},
		{"notifier:\n  password: &hush", "line 2: quote a value that starts with ! or &"},
		{"notifier:\n  password: *hush", "a value starts with *"},
		{"clients:\n  address: *\n", `line 2: did not find expected alphabetic or numeric character; indent with spaces, not tabs, and quote`},
		{"clients:\n\tport: 1", "line 2: found character that cannot start any token; indent with spaces"},
		{"clients:\n\u00a0\u00a0port: 1", "line 2: it has a no-break"},
		{"a: 1\nb\u00a0\nc: 1", "line 2: could not find expected ':'; the text has a no-break space"},
		{"```yaml\nclients:\n```", "line 1: remove the Markdown fence"},
		{"clients:\n  port: 1\n  Port: 2", `line 3: mapping key "port" already defined at line 2`},
		{"clients: {port: 1}\n---\nworkers: {port: 2}", "line 2: a second YAML document"},
		{"notifier: {password: \xe9}", "incomplete UTF-8 octet sequence; save the file as UTF-8"},
	} {
		path := write(t, c.text)
		_, _, err := Load(path)
		if err == nil || !strings.HasPrefix(err.Error(), path+": "+c.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q:\ngot  %v\nwant %s…, and no secret", c.text, err, c.want)
		}
	}
}

func TestEveryFaultIsReportedAtOnce(t *testing.T) {
	isolate(t)
	_, _, err := Load(write(t, "clients: {port: x}\nworkers: {port: -1}\nlogger: {level: x}"))
	if err == nil || strings.Count(err.Error(), "\n") != 2 {
		t.Errorf("want three lines, got %v", err)
	}
}

func TestHugeFileIsRefused(t *testing.T) {
	if _, _, err := Load(write(t, strings.Repeat("#", maxFileBytes+1))); err == nil || !strings.Contains(err.Error(), "larger than 4 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestValidate(t *testing.T) {
	isolate(t)
	cfg := Default()
	cfg.Clients.Port, cfg.Workers.Port = 0, 0
	cfg.Events.Address, cfg.Events.Port = "127.0.0.2", cfg.HTTP.Port
	if err := cfg.Validate(); err != nil {
		t.Errorf("free ports, and one port on two addresses: %v", err)
	}
	cfg.Limits.Frames, cfg.HTTP.Address = 0, "192.0.2.1"
	err := cfg.Validate()
	if err == nil || !strings.HasPrefix(err.Error(), "limits.frames: 0 is not") || !strings.Contains(err.Error(), "\nhttp.address: ") {
		t.Errorf("got %v", err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("workers: &w {port: 1, allow: [10.0.0.0/8]}\nclients: {<<: *w, port: 2}")
	f.Add("scheduling: {tenants: [{name: a, weight: 2}], rules: '[{options: priority=1}]'}")
	f.Add("notifier: {address: 'u:p@a/b', port: 80}\nlogger: {max-size: 1MiB}\nhistory: {max_age: 2d}")
	f.Fuzz(func(t *testing.T, text string) {
		if key := canonical(text); strings.Contains(key, fileSuffix) || strings.Contains(key, "tls") || strings.Contains(key, `\`) {
			t.Skip("it might name a file to open")
		}
		if cfg, _, err := Load(write(t, text)); err == nil {
			if err := cfg.Validate(); err != nil {
				t.Errorf("Load took what Validate refuses: %v", err)
			}
		}
	})
}
