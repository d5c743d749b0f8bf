package admin

import (
	"maps"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"
)

const (
	freeGuesses = 10
	guessPause  = 6 * time.Second
	// mostGuessers bounds the addresses that are kept apart. All further ones count as one.
	mostGuessers = 4096
)

// A throttle slows down the addresses that send wrong tokens. It has no lock of its own.
type throttle struct {
	log      zerolog.Logger
	guessers map[netip.Prefix]*guesser
	sweptAt  time.Time
}

type guesser struct {
	left   *rate.Limiter
	recent []digest
}

func newThrottle(log zerolog.Logger) *throttle {
	return &throttle{log: log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second}), guessers: map[netip.Prefix]*guesser{}}
}

// source takes an IPv6 network for one address, since one machine can have all of it.
func (t *throttle) source(remote string) netip.Prefix {
	at, _ := netip.ParseAddrPort(remote)
	ip := at.Addr().Unmap()
	source, _ := ip.Prefix(min(ip.BitLen(), 64))
	if t.guessers[source] == nil && len(t.guessers) >= mostGuessers {
		return netip.Prefix{}
	}
	return source
}

// wait returns how long it is until an address may try a token.
func (t *throttle) wait(remote string, now time.Time) time.Duration {
	if now.Sub(t.sweptAt) > guessPause {
		t.sweptAt = now
		maps.DeleteFunc(t.guessers, func(_ netip.Prefix, g *guesser) bool { return g.left.TokensAt(now) >= freeGuesses })
	}
	g := t.guessers[t.source(remote)]
	if g == nil {
		return 0
	}
	return time.Duration((1 - g.left.TokensAt(now)) * float64(guessPause))
}

// count notes a wrong token. Sending one again is no new guess, so a program that still has a
// revoked token does not shut out the others at its address.
func (t *throttle) count(remote string, wrong digest, now time.Time) {
	source := t.source(remote)
	g := t.guessers[source]
	if g == nil {
		g = &guesser{left: rate.NewLimiter(rate.Every(guessPause), freeGuesses)}
		t.guessers[source] = g
	}
	if slices.Contains(g.recent, wrong) {
		return
	}
	g.recent = append(g.recent[max(0, len(g.recent)-freeGuesses):], wrong)
	g.left.AllowN(now, 1)
	t.log.Warn().Str("from", remote).Msg("refused a wrong token")
}

func tooManyGuesses(w http.ResponseWriter, wait time.Duration) error {
	seconds := int(math.Ceil(wait.Seconds()))
	w.Header().Set("Retry-After", strconv.Itoa(seconds))
	return httpError(http.StatusTooManyRequests, "too many wrong tokens have come from this address; try again in %d s", seconds)
}
