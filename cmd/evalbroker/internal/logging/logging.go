// Package logging builds the program's logger: readable lines for a person, and
// JSON in a rotated file. Logging never waits for either of them: what they
// cannot take in time is dropped and counted.
package logging

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/config"
)

// levels maps ReCodEx's names to zerolog's fewer levels.
var levels = map[string]zerolog.Level{
	"off":      zerolog.Disabled,
	"emerg":    zerolog.FatalLevel,
	"alert":    zerolog.FatalLevel,
	"critical": zerolog.FatalLevel,
	"err":      zerolog.ErrorLevel,
	"warn":     zerolog.WarnLevel,
	"notice":   zerolog.InfoLevel,
	"info":     zerolog.InfoLevel,
	"debug":    zerolog.DebugLevel,
}

// flushPatience is how long an exit waits for a destination that takes nothing.
const flushPatience = time.Second

func init() {
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
	zerolog.DurationFieldFormat = zerolog.DurationFormatString // a bare number would hide its unit
}

// New returns a logger that writes to stderr and, if settings name one, to a
// file. It lets through linesPerSecond, or every line if that is 0. Call flush
// once, before the program exits.
func New(settings config.Logger, linesPerSecond int, stderr io.Writer) (log zerolog.Logger, flush func(), err error) {
	l, err := Open(settings, linesPerSecond, stderr)
	if err != nil {
		return zerolog.Nop(), nil, err
	}
	return l.Logger, l.Flush, nil
}

// A Log is a logger with its destinations.
type Log struct {
	zerolog.Logger
	limit  *limiter
	queues []*queue
	file   *file // nil if there is none
}

// Open is [New] for a program that may have to reopen its file.
func Open(settings config.Logger, linesPerSecond int, stderr io.Writer) (*Log, error) {
	level, ok := levels[settings.Level]
	if !ok {
		return nil, fmt.Errorf("logger.level: %q is not a level, such as debug, info, warn or err", settings.Level)
	}
	screen := newQueue(console(stderr), nil)
	l := &Log{queues: []*queue{screen}}
	var out io.Writer = screen
	if settings.File != "" {
		file, err := openFile(settings, level == zerolog.Disabled)
		if err != nil {
			screen.close()
			return nil, fmt.Errorf("logger.file: %w; name a place that this user can write to", err)
		}
		disk := newQueue(file, screen)
		l.file, l.queues, out = file, []*queue{disk, screen}, io.MultiWriter(disk, screen)
	}
	l.limit = &limiter{perSecond: linesPerSecond, out: timestamped(out)}
	l.Logger = timestamped(out).Level(level)
	if linesPerSecond > 0 {
		l.Logger = l.Sample(l.limit)
	}
	return l, nil
}

// AllowChanges hands the log's level over to the process's, which [Log.SetLevel] can change for
// every copy of the logger. Call it before any copy is made.
func (l *Log) AllowChanges() {
	zerolog.SetGlobalLevel(l.GetLevel())
	l.Logger = l.Level(zerolog.TraceLevel)
}

// SetLevel takes a value of logger.level.
func (l *Log) SetLevel(name string) {
	if level, ok := levels[name]; ok {
		zerolog.SetGlobalLevel(level)
	}
}

// Reopen sends the following lines to a new file, if a tool such as logrotate has moved the old one.
func (l *Log) Reopen() {
	if l.file != nil {
		l.file.stale.Store(true)
	}
}

// Flush writes the lines that wait, and ends the log.
func (l *Log) Flush() {
	l.limit.report()
	for _, q := range l.queues {
		q.close()
	}
}

func timestamped(out io.Writer) zerolog.Logger {
	return zerolog.New(out).With().Timestamp().Logger()
}

// console turns JSON lines into readable ones. Closing it leaves out open.
func console(out io.Writer) io.WriteCloser {
	return zerolog.ConsoleWriter{
		Out:        struct{ io.Writer }{out},
		NoColor:    !terminal.Is(out) || os.Getenv("NO_COLOR") != "",
		TimeFormat: "2006-01-02 15:04:05.000",
		FormatPrepare: func(fields map[string]any) error {
			if message, ok := fields[zerolog.MessageFieldName].(string); ok {
				fields[zerolog.MessageFieldName] = terminal.Clean(message)
			}
			return nil
		},
		FormatFieldValue: func(value any) string { return terminal.Clean(fmt.Sprintf("%s", value)) },
	}
}
