// Package clip makes a peer's text fit to keep or to show. A frame shares its memory with
// the whole batch of messages that it came in, so whatever is kept must be a copy.
package clip

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// To returns a copy of text of at most that many bytes. It splits no character.
func To(text string, most int64) string {
	if end := int(most); len(text) > end {
		for end > 0 && int(most)-end < utf8.UTFMax-1 && !utf8.RuneStart(text[end]) {
			end--
		}
		text = text[:end]
	}
	return strings.Clone(text)
}

// Noted is [To] for a message. One that is cut keeps its start and, since the cause of a failure
// is mostly printed last, more of its end. A note between them says what cut it.
func Noted(message string, most int64, cause string) string {
	if int64(len(message)) <= most {
		return strings.Clone(message)
	}
	start := To(message, most/4)
	from := len(message) - int(most) + len(start)
	for skipped := 0; from < len(message) && skipped < utf8.UTFMax-1 && !utf8.RuneStart(message[from]); skipped++ {
		from++
	}
	return fmt.Sprintf("%s [cut %s; the whole message has %d bytes] %s", start, cause, len(message), message[from:])
}

// Quote returns text for use in a message: short, in quotes, and with no raw control bytes.
func Quote(text string) string { return strconv.Quote(To(text, 200)) }

// Copies returns a whole copy of each text.
func Copies(texts []string) []string {
	var copies []string
	for _, text := range texts {
		copies = append(copies, strings.Clone(text))
	}
	return copies
}
