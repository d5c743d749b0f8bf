package operator

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A completer lists names for an argument. It may include some without the prefix.
type completer func(ctx context.Context, c *api.Client, prefix string) iter.Seq[string]

// completion offers the names that the broker sends within two seconds.
func (o *operator) completion(complete completer) cobra.CompletionFunc {
	const most = 200
	return func(cmd *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
		if (len(args) > 0 && !strings.Contains(cmd.Use, "...")) || o.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		for name := range complete(ctx, o.client, prefix) {
			if strings.HasPrefix(name, prefix) && shellSafe(name) {
				names = append(names, name)
				if len(names) == most {
					break
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// shellSafe is false for a name that a completion script could expand or misread.
// Anyone who submits a job chooses its ID, and bash's compgen evaluates its word list.
func shellSafe(name string) bool {
	return terminal.Clean(name) == name && !strings.ContainsAny(name, "$`\\\"'<>|&;(){}[]*?!~#") && !strings.HasPrefix(name, "-")
}

func namesOf[T any](items iter.Seq2[T, error], name func(T) string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for item, err := range items {
			if err != nil || !yield(name(item)) {
				return
			}
		}
	}
}

// completeJobs offers the jobs in the given states. The empty state is any.
func completeJobs(states ...protocol.State) completer {
	return func(ctx context.Context, c *api.Client, prefix string) iter.Seq[string] {
		return func(yield func(string) bool) {
			for _, state := range states {
				for id := range namesOf(c.Jobs(ctx, api.Filter{State: state, ID: prefix + "*"}), func(j api.Job) string { return j.ID }) {
					if !yield(id) {
						return
					}
				}
			}
		}
	}
}

func completeWorkers(ctx context.Context, c *api.Client, _ string) iter.Seq[string] {
	return namesOf(c.Workers(ctx, ""), func(w api.Worker) string { return w.Name })
}

func completeReservations(ctx context.Context, c *api.Client, _ string) iter.Seq[string] {
	return namesOf(listed(c.Reservations(ctx)), func(r api.Reservation) string { return r.Name })
}

// choiceFlag adds a flag whose values complete. The broker refuses any other.
func choiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, choices ...string) {
	cmd.Flags().Func(name, usage+": "+strings.Join(choices, ", "), func(text string) error {
		if text == "" {
			return errors.New("want one of " + strings.Join(choices, ", "))
		}
		*value = T(strings.ToLower(text))
		return nil
	})
	// This fails only for a flag that is missing or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}
