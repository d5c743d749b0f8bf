// Package terminal draws what the commands show to a person: text, tables and
// progress bars. Nothing that passes through it can act on the terminal. It
// knows nothing of jobs or brokers.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Clean returns text that stays on its line and cannot act on a terminal.
// Control characters (tabs and line ends too), bidirectional controls and bytes
// that are not UTF-8 become Go escapes such as \x1b and \u202e.
func Clean(text string) string {
	var clean strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&clean, `\x%02x`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			clean.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			clean.WriteString(text[:size])
		}
		text = text[size:]
	}
	return clean.String()
}

// Is reports whether w is a terminal.
func Is(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
