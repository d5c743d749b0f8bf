package logging

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

func start(t *testing.T, settings config.Logger, perSecond int, stderr io.Writer) (zerolog.Logger, func()) {
	t.Helper()
	log, flush, err := New(settings, perSecond, stderr)
	if err != nil {
		t.Fatal(err)
	}
	return log, flush
}

func inFolder(t *testing.T, maxSize int64, rotations int) config.Logger {
	return config.Logger{File: filepath.Join(t.TempDir(), "logs", "broker"), Level: "info", MaxSize: maxSize, Rotations: rotations}
}

func TestUsersTextIsExactInTheFileAndHarmlessOnScreen(t *testing.T) {
	const text = "a\x1b[2J\nb\u202e\u009b"
	var screen strings.Builder
	settings := inFolder(t, 1<<20, 3)
	log, flush := start(t, settings, 0, &screen)
	log.Info().Str("job", text).Strs("headers", []string{text}).Err(errors.New(text)).Msg(text)
	flush()
	if line := strings.TrimSuffix(screen.String(), "\n"); strings.ContainsAny(line, "\x1b\n\u202e\u009b") ||
		!strings.Contains(line, `INF a\x1b[2J\nb`) || !strings.Contains(line, `job="a\x1b`) {
		t.Errorf("the screen got %q", line)
	}
	data, err := os.ReadFile(settings.File + ".log")
	var line struct{ Level, Job, Message string }
	if err = errors.Join(err, json.Unmarshal(data, &line)); err != nil || line.Level != "info" || line.Job != text || line.Message != text {
		t.Errorf("the file got %q, %v", data, err)
	}
}

func TestLevels(t *testing.T) {
	for level, want := range map[string]int{
		"debug": 4, "info": 3, "notice": 3, "warn": 2, "err": 1, "critical": 0, "alert": 0, "emerg": 0, "off": 0,
	} {
		var screen strings.Builder
		log, flush := start(t, config.Logger{Level: level}, 0, &screen)
		for level := zerolog.DebugLevel; level <= zerolog.ErrorLevel; level++ {
			log.WithLevel(level).Send()
		}
		flush()
		if got := strings.Count(screen.String(), "\n"); got != want {
			t.Errorf("%s: %d lines, want %d", level, got, want)
		}
	}
}

func TestRotationCountsBytes(t *testing.T) {
	const maxSize = 250
	for _, rotations := range []int{0, 2} {
		settings := inFolder(t, maxSize, rotations)
		for range 15 { // Each start must count what the file already holds.
			log, flush := start(t, settings, 0, io.Discard)
			log.Info().Msg(strings.Repeat("x", 40))
			flush()
		}
		// Lumberjack prunes in the background.
		var files []string
		for tick, deadline := time.Tick(5*time.Millisecond), time.Now().Add(time.Minute); ; <-tick {
			if files, _ = filepath.Glob(settings.File + "*.log"); len(files) == rotations+1 {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("%d rotations kept %q", rotations, files)
			}
		}
		for _, file := range files {
			if data, err := os.ReadFile(file); err != nil || len(data) == 0 || len(data) > maxSize {
				t.Errorf("%s has %d bytes, %v", file, len(data), err)
			}
		}
	}
}

func TestUnusableFileRefusesTheStart(t *testing.T) {
	settings := inFolder(t, 1, 1)
	if err := os.MkdirAll(settings.File+".log", 0o700); err != nil {
		t.Fatal(err)
	}
	if _, _, err := New(settings, 0, io.Discard); err == nil || !strings.HasPrefix(err.Error(), "logger.file: ") {
		t.Errorf("got %v", err)
	}
}

func TestLinesPerSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		log, flush := start(t, config.Logger{Level: "info"}, 20, &screen)
		for range 100 {
			log.Debug().Msg("below the level")
			log.Info().Msg("chatter")
		}
		log.Error().Msg("trouble")
		<-time.After(2 * time.Second)
		log.Info().Msg("later")
		flush()
		got := screen.String()
		if strings.Count(got, "chatter") != 18 || !strings.Contains(got, "trouble") ||
			!strings.Contains(got, "limits.log_lines a second dropped=82\n") || !strings.HasSuffix(got, "later\n") {
			t.Errorf("got\n%s", got)
		}
	})
}

// In a synctest bubble, a logger that waited for the pipe would be a deadlock.
func TestBlockedStderrStallsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log, flush := start(t, config.Logger{Level: "info"}, 0, writer)
		log.Info().Msg("first")
		synctest.Wait()
		for range 10 {
			log.Info().Msg(strings.Repeat("x", queueBytes/3)) // two fit
		}
		flush()
		log.Info().Msg("after the flush")
		time.AfterFunc(time.Second, func() { writer.Close() })
		got, err := io.ReadAll(reader)
		if err != nil || !strings.HasSuffix(string(got), "dropped=8\n") {
			t.Errorf("the log ends in %q, %v", got[max(0, len(got)-100):], err)
		}
	})
}

type fillingDisk struct {
	strings.Builder
	full atomic.Bool
}

func (d *fillingDisk) Write(line []byte) (int, error) {
	if d.full.Load() {
		return 0, syscall.ENOSPC
	}
	return d.Builder.Write(line)
}

func (*fillingDisk) Close() error { return nil }

func TestFullDiskIsReportedOnceAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var disk fillingDisk
		var screen strings.Builder
		q := newQueue(&disk, &screen)
		log := timestamped(q)
		disk.full.Store(true)
		for range 5 {
			log.Info().Msg("lost")
		}
		synctest.Wait()
		disk.full.Store(false)
		log.Info().Msg("kept")
		q.close()
		if strings.Count(screen.String(), "no space left") != 1 || !strings.Contains(disk.String(), "kept") ||
			!strings.Contains(disk.String(), `"dropped":5`) {
			t.Errorf("screen:\n%sdisk:\n%s", &screen, &disk)
		}
	})
}
