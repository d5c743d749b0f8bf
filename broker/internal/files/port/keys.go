package port

import (
	"context"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/files"
)

// Keys says what the holders of the clients' CURVE keys may do with files. Each key has a ticket
// of its own, so the ticket follows the key when that is revoked or bound to a tenant.
type Keys interface {
	Listed(key string) bool
	MayRead(ctx context.Context, key, sum string) (bool, error)
	// Uploaded returns once that is stored.
	Uploaded(ctx context.Context, key, sum string) error
}

// UseKeys must come before [Port.Listen].
func (p *Port) UseKeys(keys Keys) { p.keys = keys }

func (p *Port) keyTicket(key string) string {
	return hex.EncodeToString([]byte(key)) + "." + p.transfer.Ticket("KEY", key)
}

// keyOf returns the key whose ticket a request bears, or "".
func (p *Port) keyOf(r *http.Request) string {
	text, _, isKeys := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), ".")
	key, err := hex.DecodeString(text)
	if !isKeys || err != nil || p.keys == nil || !bears(r, p.keyTicket(string(key))) {
		return ""
	}
	return string(key)
}

// checkRead answers for a file of another tenant as for one that is not stored.
func (p *Port) checkRead(r *http.Request, key, sum string) error {
	may, err := p.keys.MayRead(r.Context(), key, sum)
	if err == nil && !may {
		return files.ErrNotFound
	}
	return err
}
