package terminal

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// PrintJSON writes one line that a terminal cannot act on. The encoder leaves
// C1 and bidirectional controls as they are, and those become JSON escapes here.
func PrintJSON(out io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, Clean(strings.ReplaceAll(string(data), "\x7f", `\u007f`)))
	return err
}
