package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```$")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
	localLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
)

func prose(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}

// anchors returns the names that GitHub gives a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestTheManualsLinksLeadSomewhereAndTheReadmeListsEveryPage(t *testing.T) {
	const readme = "../../README.md"
	reference, _ := filepath.Glob("../../docs/*.md")
	guides, _ := filepath.Glob("../../docs/guides/*.md")
	for _, page := range slices.Concat([]string{readme}, reference, guides) {
		if row := "](" + strings.TrimPrefix(page, "../../") + ") |"; page != readme && !strings.Contains(prose(t, readme), row) {
			t.Errorf("the README's index lacks %s", page)
		}
		for _, link := range localLink.FindAllStringSubmatch(prose(t, page), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}
