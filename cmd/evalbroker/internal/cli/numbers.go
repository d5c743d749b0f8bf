package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/evalbroker/evalbroker/protocol"
)

// readNumbers makes every command's integer flags decimal, and lets its durations have days.
// pflag would read 010 as eight, and refuse 1d.
func readNumbers(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		switch strings.TrimRight(flag.Value.Type(), "0123456789") {
		case "int", "uint":
			flag.Value = decimal{flag.Value}
		case "duration":
			flag.Value = withDays{flag.Value}
			flag.DefValue = flag.Value.String()
		}
	})
	for _, child := range cmd.Commands() {
		readNumbers(child)
	}
}

type decimal struct{ pflag.Value }

func (d decimal) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return errors.New("want a whole number")
	}
	if err != nil || d.Value.Set(strconv.FormatInt(n, 10)) != nil {
		return errors.New("the number is out of range")
	}
	return nil
}

type withDays struct{ pflag.Value }

func (w withDays) Set(text string) error {
	d, err := protocol.ParseDuration(text)
	if err != nil {
		return errors.New("want a duration with a unit, such as 500ms, 30s, 1h30m or 7d")
	}
	return w.Value.Set(d.String())
}

// String gives zero as pflag expects it, which then leaves that default out of the help.
func (w withDays) String() string {
	if text := w.Value.String(); text != "0s" {
		return text
	}
	return "0"
}
