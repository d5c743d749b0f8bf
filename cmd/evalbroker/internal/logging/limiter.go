package logging

import (
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// A limiter lets through so many lines a second, and says how many it dropped.
// As a [zerolog.Sampler] it decides before a line is formatted.
type limiter struct {
	perSecond int
	out       zerolog.Logger // not limited

	mu      sync.Mutex
	second  time.Time // when the current one began
	passed  int
	dropped int
}

func (l *limiter) Sample(level zerolog.Level) bool {
	allowed := l.perSecond
	if level < zerolog.WarnLevel {
		allowed -= l.perSecond / 10 // so that chatter cannot crowd out a warning
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.second) >= time.Second {
		l.second, l.passed = now, 0
	}
	if l.passed < allowed {
		l.passed++
		return true
	}
	if l.dropped++; l.dropped == 1 {
		time.AfterFunc(time.Second, l.report)
	}
	return false
}

func (l *limiter) report() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped > 0 {
		l.out.Warn().Int("dropped", l.dropped).Msg("log lines were dropped, past limits.log_lines a second")
		l.dropped = 0
	}
}
