package core_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestScripts runs testdata/scripts, whose README describes the language.
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("../../../testdata/scripts/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(string(text), "\n")
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			for i, line := range lines {
				if name, starts := strings.CutPrefix(line, "== "); starts {
					t.Run(name, func(t *testing.T) { runScript(t, filepath.Base(file), lines, i+1) })
				}
			}
		})
	}
}

func runScript(t *testing.T, file string, lines []string, first int) {
	var yaml []string
	for ; strings.HasPrefix(lines[first], "config "); first++ {
		yaml = append(yaml, strings.TrimPrefix(lines[first], "config "))
	}
	s := newStage(t, yaml)
	for i := first; i < len(lines) && !strings.HasPrefix(lines[i], "== "); i++ {
		if line := strings.TrimSpace(lines[i]); line != "" && line[0] != '#' {
			s.at = file + ":" + strconv.Itoa(i+1) + ": " + line
			s.playLine(line)
		}
	}
	s.at += " (the last line)"
	s.expectSilence()
}

var repeated = regexp.MustCompile(`^repeat (\d+): (.*)`)

func (s *stage) playLine(line string) {
	parts := repeated.FindStringSubmatch(line)
	if parts == nil {
		s.play(split(line))
		return
	}
	times, _ := strconv.Atoi(parts[1])
	for range times {
		known := maps.Clone(s.words)
		for step := range strings.SplitSeq(parts[2], "; ") {
			s.play(split(step))
		}
		s.words = known
	}
}

var word = regexp.MustCompile(`(?:"[^"]*"|[^\s"])+`)

func split(line string) []string {
	words := word.FindAllString(line, -1)
	for i, w := range words {
		words[i] = strings.ReplaceAll(w, `"`, "")
	}
	return words
}

func (s *stage) play(words []string) {
	verb, args := words[0], words[1:]
	switch {
	case len(args) > 0 && args[0] == "<":
		s.expect(verb, args[1:])
		return
	case slices.Contains([]string{"job", "worker", "overview", "batch", "demand", "stored"}, verb):
		s.inspect(verb, s.expand(args))
		return
	}
	s.expectSilence()
	args = s.expand(args)
	if len(args) > 0 && args[0] == ">" {
		s.receive(verb, args[1:])
	} else {
		s.direct(verb, args)
	}
	s.settle()
}

func (s *stage) direct(verb string, args []string) {
	switch verb {
	case "ignore":
		s.ignored = append(s.ignored, args...)
	case "watch":
		s.core.SetWatched(true)
	case "accept":
		s.receive("c0", slices.Concat([]string{"eval"}, args, []string{"", "in", "out"}))
		s.commit()
		s.expect("c0", []string{"ack"})
		s.expect("c0", []string{"accept"})
	case "commit":
		if len(args) == 0 {
			s.commit()
		} else {
			s.writing = s.core.Batch()
		}
	case "store":
		s.failing = args[0] == "fails"
	case "silence", "disconnect":
		s.pinging = slices.DeleteFunc(s.pinging, func(peer string) bool { return peer == args[0] })
		s.disconnected[args[0]] = verb == "disconnect"
	case "wait":
		s.wait(s.duration(args[0]))
	case "pause":
		s.now = s.now.Add(s.duration(args[0]))
		s.core.Advance(s.now)
	case "answer":
		s.receive(args[0], append(args[2:], strings.Replace(args[1], "ask=", "answers=", 1)))
	case "receiving":
		if slices.Contains(s.core.Quiet(), args[0]) {
			s.core.Receiving(args[0])
		}
	case "logged", "unlogged":
		lines := strings.Split(strings.ReplaceAll(s.log.String(), `"`, ""), "\n")
		if slices.ContainsFunc(lines, func(line string) bool { return s.fits(line, args[0]) }) != (verb == "logged") {
			s.fatalf("the log is\n%s", &s.log)
		}
	case "archive":
		s.archive.mood = args[0]
	case "upload":
		s.files.stored = append(s.files.stored, args[0])
		s.core.FileStored(args[0])
	case "referenced":
		if got := strconv.Itoa(s.files.references[args[0]]); got != args[1] {
			s.fatalf("it has %s references", got)
		}
	case "wind-down":
		s.core.WindDown()
	case "crash":
		s.start()
	case "do":
		s.operate(args)
	default:
		s.fatalf("no such line")
	}
}

func (s *stage) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	s.check(err)
	return d
}

var (
	variable = regexp.MustCompile(`\$[a-z]\w*`)
	checksum = regexp.MustCompile(`§[0-9]`)
)

// expand fills in the words that are remembered.
func (s *stage) expand(words []string) []string {
	filled := make([]string, len(words))
	for i, w := range words {
		w = checksum.ReplaceAllStringFunc(w, func(digit string) string { return strings.Repeat(digit[len("§"):], 64) })
		w = strings.ReplaceAll(w, "§long", strings.Repeat("x", 8<<10))
		filled[i] = variable.ReplaceAllStringFunc(w, func(name string) string {
			if value, known := s.words[name]; known {
				return value
			}
			return name
		})
	}
	return filled
}

func (s *stage) fits(got, want string) bool {
	if want != "" && variable.FindString(want) == want {
		s.words[want] = got
		return true
	}
	return regexp.MustCompile(`^(?s)` + strings.ReplaceAll(regexp.QuoteMeta(want), `\*`, ".*") + `$`).MatchString(got)
}

func (s *stage) expect(party string, want []string) {
	if len(s.inboxes[party]) == 0 {
		s.fatalf("nothing came; waiting are %q", s.inboxes)
	}
	got := s.inboxes[party][0]
	if !slices.EqualFunc(got, s.expand(want), s.fits) {
		s.fatalf("got %q", got)
	}
	if s.inboxes[party] = s.inboxes[party][1:]; len(s.inboxes[party]) == 0 {
		delete(s.inboxes, party)
	}
}

func (s *stage) expectSilence() {
	if len(s.inboxes) > 0 {
		s.fatalf("first came %q", s.inboxes)
	}
}
