package setup

import (
	"os"
	"strings"
	"testing"
)

func TestConfigCheck(t *testing.T) {
	t.Chdir(t.TempDir())
	check := func(wantCode int, wantStdout, wantStderr string, args ...string) {
		t.Helper()
		code, stdout, stderr := runCommand(t, append([]string{"config", "check"}, args...)...)
		if code != wantCode || !strings.Contains(stdout, wantStdout) || !strings.Contains(stderr, wantStderr) ||
			strings.ContainsRune(stdout+stderr, '\x1b') || strings.Contains(stdout+stderr, "hush") {
			t.Errorf("%q: got %d, %q, %q", args, code, stdout, stderr)
		}
	}
	check(0, "no config file: the settings are valid", "")
	check(0, "clients.address: 127.0.0.1\n", "", "--show")
	check(1, "", "open absent.yml: no such file", "-c", "absent.yml")

	for name, text := range map[string]string{
		"config.yml": `{"\e": 1, notifier: {username: "\e", password: hush}}`,
		"wrong.yml":  "workers: {port: 96570}",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	check(0, "config.yml: the settings are valid", `warning: config.yml: \x1b: unknown key`)
	check(0, "notifier.password: (hidden)\n", "", "--show")
	check(1, "", "evalbroker: wrong.yml: workers.port: 96570 is not a port (1-65535)\n", "--config", "wrong.yml")
}
