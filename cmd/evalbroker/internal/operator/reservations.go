package operator

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func reservedPart(r api.Reservation) string {
	needs := sortedPairs(r.Needs, func(name string, amount protocol.Amount) string { return name + "=" + amount.String() })
	return cmp.Or(strings.Join(needs, " "), "the whole worker")
}

func reservationsCommand() *cobra.Command {
	reservations := listing[api.Reservation]{"reservations", []string{"NAME", "WORKER", "HOLDS", "JOBS", "EXPIRES IN"}, func(r api.Reservation) []any {
		return []any{r.Name, r.Worker, reservedPart(r), r.Jobs, roughly(time.Until(r.ExpiresAt))}
	}}
	cmd := &cobra.Command{Use: "reservations", Short: "List reservations"}
	return operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		return reservations.print(o, listed(o.client.Reservations(ctx)), 0)
	})
}

func reserveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reserve NAME",
		Short:   "Set aside a worker, or a part of one",
		Long:    "Set aside a worker, or a part of one, for the jobs with meta.reservation=NAME.\nKeep the token that this prints: renew and release need it, or --force.",
		Example: "  evalbroker reserve exam --header env=java --needs cpu=4 --ttl 2h",
		Args:    cobra.ExactArgs(1),

		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var request api.ReservationRequest
	flags := cmd.Flags()
	flags.StringVar(&request.Worker, "worker", "", "the worker's `name` (default any that meets the headers)")
	flags.StringArrayVar(&request.Headers, "header", nil, "a `key=value` that the worker must meet; repeatable")
	flags.StringVar(&request.TTL, "ttl", "", "the `duration` after which it expires unless renewed (default 1m)")
	needs := flags.StringSlice("needs", nil, "a `resource=amount` to set aside; repeatable (default the whole worker)")
	return operate(cmd, nil, func(ctx context.Context, o *operator, args []string) error {
		var headers []string
		for _, need := range *needs {
			headers = append(headers, protocol.MetaPrefix+"needs."+need)
		}
		options, err := protocol.ParseOptions(headers)
		if err != nil {
			return cli.UsageError("--needs: %w", err)
		}
		request.Name, request.Needs = args[0], options.Needs
		return o.sayReservation(o.client.Reserve(ctx, request))
	})
}

func (o *operator) sayReservation(r api.Reservation, err error) error {
	if err != nil {
		return err
	}
	if o.json {
		return o.printJSON(r)
	}
	s := newSheet(o.out)
	s.field("Name", r.Name)
	s.field("Worker", r.Worker)
	s.field("Holds", reservedPart(r))
	s.field("Expires", moment(r.ExpiresAt))
	s.field("Token", r.Token)
	return s.Flush()
}

// withToken gives a command the arguments NAME and TOKEN, or NAME alone with --force.
func withToken(cmd *cobra.Command) (force *bool) {
	force = cmd.Flags().Bool("force", false, "do it without the reservation's token, as an admin")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if *force && len(args) != 1 || !*force && len(args) != 2 {
			return cli.UsageError("give the reservation's name, and either its token or --force")
		}
		return nil
	}
	return force
}

func renewCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "renew NAME [TOKEN]", Short: "Extend a reservation"}
	force := withToken(cmd)
	ttl := cmd.Flags().String("ttl", "", "the `duration` from now until it expires (default its own)")
	return operate(cmd, completeReservations, func(ctx context.Context, o *operator, args []string) error {
		if *force {
			return o.sayReservation(o.client.ForceRenew(ctx, args[0], *ttl))
		}
		return o.sayReservation(o.client.Renew(ctx, args[0], args[1], *ttl))
	})
}

func releaseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "release NAME [TOKEN]", Short: "End a reservation, and fail its queued jobs"}
	force, dryRun := withToken(cmd), dryRunFlag(cmd)
	return operate(cmd, completeReservations, func(ctx context.Context, o *operator, args []string) error {
		request := api.ReleaseRequest{Force: *force, DryRun: *dryRun}
		if !*force {
			request.Token = args[1]
		}
		tally, err := o.client.ReleaseWith(ctx, args[0], request)
		if err != nil {
			return err
		}
		releases, fails := "released", "failed"
		if tally.DryRun {
			releases, fails = "would release", "would fail"
		}
		if tally.AlsoFailed > 0 {
			defer o.notice("that %s %s", fails, counted(tally.AlsoFailed, "job"))
		}
		return o.say(tally, "%s %s", releases, args[0])
	})
}
