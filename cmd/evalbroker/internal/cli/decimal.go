package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// readDecimal makes every command's integer flags decimal. pflag would read 010 as eight.
func readDecimal(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if kind := strings.TrimRight(flag.Value.Type(), "0123456789"); kind == "int" || kind == "uint" {
			flag.Value = decimal{flag.Value}
		}
	})
	for _, child := range cmd.Commands() {
		readDecimal(child)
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
