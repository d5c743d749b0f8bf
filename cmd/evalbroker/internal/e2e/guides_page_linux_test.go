package e2e

import (
	"regexp"
	"strings"
	"testing"
)

// A guidePage is the part of a page of the manual that a test can check.
type guidePage struct {
	steps    []guideStep       // the commands of its console blocks
	listings map[string]string // the blocks that name a file after their language, by that name
}

// A guideStep is a command that follows "$ ", and the lines that are shown below it.
type guideStep struct {
	command string
	shown   []string
}

var fencedBlock = regexp.MustCompile("(?ms)^```(\\w*) ?([^\n]*)\n(.*?)^```$")

func parseGuide(text string) guidePage {
	page := guidePage{listings: map[string]string{}}
	for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
		language, name, body := block[1], block[2], block[3]
		if name != "" {
			page.listings[name] = body
		} else if language == "console" {
			page.steps = append(page.steps, parseConsole(body)...)
		}
	}
	return page
}

func parseConsole(body string) (steps []guideStep) {
	for _, entry := range strings.Split("\n"+strings.TrimSuffix(body, "\n"), "\n$ ")[1:] {
		lines := strings.Split(entry, "\n")
		end := 1
		for end < len(lines) && strings.HasSuffix(lines[end-1], `\`) {
			end++
		}
		steps = append(steps, guideStep{strings.Join(lines[:end], "\n"), lines[end:]})
	}
	return steps
}

// repeats says whether the reader is told to run the command until it prints what is shown.
func (s guideStep) repeats() bool { return strings.Contains(s.command, "# repeat until") }

// matches says whether the output is what the page shows, apart from blank lines and the width of gaps.
// An ellipsis stands for any text in a line, and a line with nothing else for any lines.
func (s guideStep) matches(output string) bool {
	var pattern strings.Builder
	for line := range strings.Lines(squeeze(strings.Join(s.shown, "\n"))) {
		if line == "…\n" {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*"))
		}
	}
	return regexp.MustCompile("^" + pattern.String() + "$").MatchString(squeeze(output))
}

func squeeze(text string) string {
	var squeezed strings.Builder
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			squeezed.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return squeezed.String()
}

func TestAGuideMustShowAllOfAnOutput(t *testing.T) {
	steps := parseGuide("```sh\n$ no\n```\n\n```console\n$ quiet\n$ loud \\\n    --very\ntook … s\n…\nend\n```\n").steps
	if len(steps) != 2 || steps[1].command != "loud \\\n    --very" {
		t.Fatalf("the steps are %q", steps)
	}
	if quiet := steps[0]; !quiet.matches("") || quiet.matches("warning\n") {
		t.Error("a command with nothing below it must print nothing")
	}
	for output, want := range map[string]bool{
		"took 1 s\nend\n":           true,
		"took\t2  s\n\na\nb\nend":   true,
		"took 1\n2 s\nend\n":        false,
		"warning\ntook 1 s\nend\n":  false,
		"took 1 s\nend\nand more\n": false,
	} {
		if got := steps[1].matches(output); got != want {
			t.Errorf("%q matches: %v, want %v", output, got, want)
		}
	}
}
