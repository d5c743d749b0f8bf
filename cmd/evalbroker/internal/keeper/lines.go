package keeper

import (
	"bytes"
	"strings"
)

// lineBytes bounds one line of progress.
const lineBytes = 1024

// A lineCutter turns chunks into lines. It skips empty lines, and the end of a long one.
type lineCutter struct{ line []byte }

func (c *lineCutter) write(chunk []byte, use func(line string)) {
	for len(chunk) > 0 {
		part, rest, whole := bytes.Cut(chunk, []byte("\n"))
		if room := lineBytes - len(c.line); room > 0 {
			// A long line is passed on as soon as it is full, since its end may never come.
			if c.line = append(c.line, part[:min(len(part), room)]...); whole || len(c.line) == lineBytes {
				c.pass(use)
			}
		}
		if chunk = rest; whole {
			c.line = c.line[:0]
		}
	}
}

// end passes on a last line that has no line break.
func (c *lineCutter) end(use func(line string)) {
	if len(c.line) < lineBytes {
		c.pass(use)
	}
}

func (c *lineCutter) pass(use func(line string)) {
	if text := strings.TrimSpace(strings.TrimPrefix(string(c.line), "\ufeff")); text != "" {
		use(text)
	}
}
