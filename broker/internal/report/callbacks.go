package report

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/evalbroker/evalbroker/config"
)

// Callbacks delivers reports to the config's callbacks. Each has its own connections and its own
// schedule, so one that is dead holds up no other. It is for one goroutine at a time.
type Callbacks struct {
	notifier config.Notifier // for its timeout and its concurrency
	Listener

	byName  map[string]*callback
	closing sync.WaitGroup
}

// A callback makes the HTTP requests to one of them.
type callback struct {
	*courier
	name    string
	timeout time.Duration
	client  *http.Client
	entry   atomic.Pointer[config.Callback]
}

// NewCallbacks returns Callbacks that have none until [Callbacks.Set].
func NewCallbacks(notifier config.Notifier, l Listener) *Callbacks {
	return &Callbacks{notifier: notifier, Listener: l}
}

// Set replaces the callbacks. One that stays uses its new URL and secret from its next try.
// One that goes forgets its reports.
func (cs *Callbacks) Set(entries []config.Callback) {
	old := cs.byName
	cs.byName = map[string]*callback{}
	for _, entry := range entries {
		c := old[entry.Name]
		if c == nil {
			c = &callback{name: "callback " + strconv.Quote(entry.Name), timeout: cs.notifier.Timeout, client: newClient(cs.notifier, true)}
			c.courier = startCourier(c.name, c.post, cs.notifier.Concurrency, cs.Listener, standardPolicy)
		}
		c.entry.Store(&entry)
		cs.byName[entry.Name] = c
		delete(old, entry.Name)
	}
	for _, c := range old {
		c.stop()
		cs.closing.Go(func() {
			c.close()
			c.client.CloseIdleConnections()
		})
	}
}

// Send is [Sender.Send] for a callback, and the report's message is the JSON to post. A report
// for a callback that is not set is ignored.
func (cs *Callbacks) Send(name string, r Report) {
	if c := cs.byName[name]; c != nil {
		c.Send(r)
	}
}

// Close is [Sender.Close] for every callback at once.
func (cs *Callbacks) Close() {
	cs.Set(nil)
	cs.closing.Wait()
}

func (c *callback) post(ctx context.Context, r Report) answer {
	entry := c.entry.Load()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, entry.URL, strings.NewReader(r.Message))
	if err != nil || sign(request.Header, entry.Secret, []byte(r.Message)) != nil {
		return answer{unavailable, "the " + c.name + " has a wrong url or secret"}
	}
	request.Header.Set("Content-Type", "application/json")
	status, failure := exchange(c.client, request, c.timeout)
	if status == 0 {
		return answer{failure.verdict, c.name + ": " + failure.reason}
	}
	return judge(status, "the "+c.name, "check that both ends have the same secret", "set its url")
}

// sign adds the headers of Standard Webhooks. The message's ID comes from its body, which has
// the job's ID and its times. So it is the same at each try, and differs from run to run.
func sign(header http.Header, secret string, body []byte) error {
	signer, err := webhooks.NewWebhook(secret)
	if err != nil {
		return errors.New("the secret is not base64")
	}
	sum, now := sha256.Sum256(body), time.Now()
	id := "msg_" + hex.EncodeToString(sum[:16])
	signature, err := signer.Sign(id, now, body)
	header.Set(webhooks.HeaderWebhookID, id)
	header.Set(webhooks.HeaderWebhookTimestamp, fmt.Sprint(now.Unix()))
	header.Set(webhooks.HeaderWebhookSignature, signature)
	return err
}
