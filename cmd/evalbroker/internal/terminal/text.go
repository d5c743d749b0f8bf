package terminal

import (
	"io"
	"strings"
	"unicode/utf8"
)

// A Text writes a program's output. A pipe or a file gets the exact bytes. A terminal gets
// tabs and line ends, and all other control characters as [Clean] shows them. A carriage
// return ends the line there, so that nothing is overwritten.
type Text struct {
	out     io.Writer
	exact   bool
	partial []byte // the start of a character whose rest is yet to come
	last    byte   // of what the terminal was given, before cleaning
}

// NewText starts the output. The caller calls [Text.EndLine] after the last write.
func NewText(out io.Writer) *Text { return &Text{out: out, exact: !Is(out), last: '\n'} }

// Write implements [io.Writer].
func (t *Text) Write(data []byte) (int, error) {
	if t.exact {
		return t.out.Write(data)
	}
	text := append(t.partial, data...)
	whole := len(text)
	for i := max(0, whole-utf8.UTFMax+1); i < whole; i++ {
		if !utf8.FullRune(text[i:]) {
			whole = i
		}
	}
	err := t.show(string(text[:whole]))
	t.partial = append(t.partial[:0], text[whole:]...)
	return len(data), err
}

func (t *Text) show(text string) error {
	var shown strings.Builder
	for text != "" {
		end := strings.IndexAny(text, "\t\r\n")
		switch {
		case end < 0:
			end = len(text)
			fallthrough
		case end > 0:
			shown.WriteString(Clean(text[:end]))
			t.last, text = text[end-1], text[end:]
			continue
		case text[0] == '\t':
			shown.WriteByte('\t')
		case t.last != '\r': // After a carriage return, the line has ended already.
			shown.WriteByte('\n')
		}
		t.last, text = text[0], text[1:]
	}
	_, err := io.WriteString(t.out, shown.String())
	return err
}

// EndLine finishes an open line on a terminal, so that a prompt or a notice starts on its own.
func (t *Text) EndLine() error {
	rest := string(t.partial)
	t.partial = nil
	if rest == "" && (t.last == '\n' || t.last == '\r') {
		return nil
	}
	return t.show(rest + "\n")
}
