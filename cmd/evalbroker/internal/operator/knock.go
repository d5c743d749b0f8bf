package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// A knocker checks /healthz, with a time limit, before the first request. Without that, a
// command would wait for ever on a hung broker or a ZeroMQ port. The request itself has no
// time limit, since a backup or a cancel by filter may take long.
type knocker struct {
	*http.Transport
	base string
	once sync.Once
	err  error
}

func (k *knocker) RoundTrip(req *http.Request) (*http.Response, error) {
	k.once.Do(func() { k.err = k.knock(req.Context()) })
	if k.err == nil {
		return k.Transport.RoundTrip(req)
	}
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return nil, k.err
}

func (k *knocker) knock(ctx context.Context) error {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, k.base+"/healthz", nil)
	if err != nil {
		return err
	}
	resp, err := k.Transport.RoundTrip(req)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer in %v; --timeout allows longer", patience)
	} else if err != nil {
		return err
	}
	return resp.Body.Close()
}
