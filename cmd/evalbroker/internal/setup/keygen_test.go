package setup

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/config"
)

func TestKeygen(t *testing.T) {
	t.Chdir(t.TempDir())
	code, stdout, stderr := runCommand(t, "keygen", "broker")
	secret, secretErr := config.ReadKey("broker.key")
	public, publicErr := config.ReadKey("broker.pub")
	derived, deriveErr := zmq.AuthCurvePublic(secret)
	info, statErr := os.Stat("broker.key")
	if err := errors.Join(secretErr, publicErr, deriveErr, statErr); code != 0 || err != nil {
		t.Fatalf("exit %d, %s%v", code, stderr, err)
	}
	if derived != public || stdout != public+"\n" || strings.Contains(stderr, secret) || info.Mode().Perm() != 0o600 {
		t.Errorf("public %q, derived %q, printed %q and %q, mode %v", public, derived, stdout, stderr, info.Mode())
	}

	code, _, stderr = runCommand(t, "keygen", "broker.key")
	if after, _ := config.ReadKey("broker.key"); code != 1 || after != secret || !strings.Contains(stderr, "broker.key exists") {
		t.Errorf("over an existing pair: exit %d, %s", code, stderr)
	}

	if err := os.Remove("broker.key"); err != nil {
		t.Fatal(err)
	}
	code, _, stderr = runCommand(t, "keygen", "broker")
	if _, err := os.Stat("broker.key"); code != 1 || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("half a pair was left: exit %d, %s%v", code, stderr, err)
	}
}
