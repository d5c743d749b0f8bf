package table

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A dialect is how a CSV file separates its values.
type dialect struct {
	separator rune
	padded    bool // the header has a space after each separator, as in "a, b"
	skipped   int  // the bytes of a first line such as sep=;
}

var (
	separatorLine = regexp.MustCompile(`^(?i)"?sep=([^"\r\n])"?[,;\t ]*\r?\n`)
	quoted        = regexp.MustCompile(`"[^"]*"`)
)

// findDialect looks at the start of a file.
func findDialect(sample []byte) (dialect, error) {
	d := dialect{separator: ','}
	if found := separatorLine.FindSubmatch(sample); found != nil {
		d.separator, _ = utf8.DecodeRune(found[1])
		d.skipped = len(found[0])
	}
	header := ""
	for line := range strings.Lines(quoted.ReplaceAllString(string(sample[d.skipped:]), "x")) {
		if header = line; strings.Trim(line, ",;\t \r\n") != "" {
			break
		}
	}
	separators := slices.DeleteFunc([]rune{',', ';', '\t'}, func(r rune) bool { return !strings.ContainsRune(header, r) })
	if len(separators) == 0 && strings.Contains(header, "|") {
		separators = []rune{'|'}
	}
	if d.skipped == 0 && len(separators) > 0 {
		fitting := separators
		if len(separators) > 1 {
			fitting = slices.DeleteFunc(slices.Clone(separators), func(r rune) bool { return !splitsEvenly(sample, r) })
		}
		if len(fitting) != 1 {
			return d, fmt.Errorf("the header has both %q and %q: say which separates the columns with a first line such as sep=;",
				separators[0], separators[1])
		}
		d.separator = fitting[0]
	}
	separator := string(d.separator)
	d.padded = d.separator != '\t' && strings.Contains(header, separator) &&
		strings.Count(header, separator) == strings.Count(header, separator+" ")
	return d, nil
}

// splitsEvenly says whether a separator gives the first rows the same number of values.
func splitsEvenly(sample []byte, separator rune) bool {
	reader := csv.NewReader(bytes.NewReader(sample))
	reader.Comma = separator
	for {
		_, err := reader.Read()
		cutOff := len(sample) == sampleBytes && reader.InputOffset() == sampleBytes
		if err != nil {
			return err == io.EOF || cutOff
		}
	}
}
