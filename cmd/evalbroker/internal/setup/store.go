package setup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/broker"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/config"
)

const storeArgumentHelp = `

A store is a directory or a postgres:// URL, and no broker may be using it.
PGPASSWORD or ~/.pgpass keeps a database's password off the command line.`

func storeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "store", Short: "Check, salvage or copy a stopped broker's store", GroupID: cli.GroupSetup}
	cmd.AddCommand(storeCheckCommand(), storeSalvageCommand(), storeCopyCommand())
	return cmd
}

func storeCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [STORE]",
		Short: "Read a whole store and say what is wrong with it",
		Long: `Check reads every record and changes nothing. It exits 1 if the store is damaged.
With no argument, it checks the store that the settings name.` + storeArgumentHelp,
		Example: "  evalbroker store check /var/lib/evalbroker\n  evalbroker store check -c /etc/evalbroker/config.yml",
		Args:    cobra.MaximumNArgs(1),
	}
	file := AddConfigFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		at, err := chooseStore(file, args)
		if err != nil {
			return err
		}
		summary, err := broker.CheckStore(cmd.Context(), at)
		if err != nil {
			return err
		}
		if len(summary.Damage) == 0 {
			return printStoreSummary(cmd, "the store is sound:", summary)
		}
		return errors.Join(printStoreSummary(cmd, "still whole:", summary),
			errors.New("the store is damaged; `evalbroker store salvage FROM TO` copies what is whole"))
	}
	return cmd
}

func chooseStore(file *ConfigFile, args []string) (config.Store, error) {
	if len(args) == 0 {
		cfg, _, err := file.Load()
		return cfg.Store, err
	}
	if file.path != "" {
		return config.Store{}, cli.UsageError("name a store or give --config, not both")
	}
	return parseStore(args[0])
}

// parseStore never quotes its argument, which may hold a password.
func parseStore(arg string) (config.Store, error) {
	scheme, rest, isURL := strings.Cut(arg, "://")
	switch scheme = strings.ToLower(scheme); {
	case isURL && (scheme == "postgres" || scheme == "postgresql"):
		return config.Store{Engine: config.EnginePostgres, URL: scheme + "://" + rest}, nil
	case isURL || arg == "" || strings.Contains(arg, "dbname=") || strings.HasPrefix(arg, "host="):
		return config.Store{}, cli.UsageError("a store is a directory or a postgres:// URL")
	}
	return config.Store{Engine: config.EngineDisk, Path: arg}, nil
}

func storeSalvageCommand() *cobra.Command {
	return copyingStore(broker.SalvageStore, &cobra.Command{
		Use:   "salvage FROM TO",
		Short: "Copy what is whole from a damaged store to an empty one",
		Long: `Salvage copies every whole record and lists the damage that it left behind.
It does not change FROM. A job whose status was lost runs again.` + storeArgumentHelp,
		Example: "  evalbroker store salvage /var/lib/evalbroker /var/lib/evalbroker-salvaged",
	})
}

func storeCopyCommand() *cobra.Command {
	return copyingStore(broker.CopyStore, &cobra.Command{
		Use:   "copy FROM TO",
		Short: "Copy a store to an empty one, on disk or in PostgreSQL",
		Long: `Copy copies every record, or none. It does not change FROM, so start brokers
on only one of the two afterwards.` + storeArgumentHelp,
		Example: "  evalbroker store copy /var/lib/evalbroker postgres://evalbroker@db.example/evalbroker",
	})
}

func copyingStore(run func(ctx context.Context, from, to config.Store) (broker.StoreSummary, error), cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.ExactArgs(2)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, err := parseStore(args[0])
		if err != nil {
			return err
		}
		to, err := parseStore(args[1])
		if err != nil {
			return err
		}
		if from == to {
			return cli.UsageError("FROM and TO are the same store; name an empty one as TO")
		}
		summary, err := run(cmd.Context(), from, to)
		if err != nil {
			return err
		}
		return printStoreSummary(cmd, "copied", summary)
	}
	return cmd
}

func printStoreSummary(cmd *cobra.Command, verdict string, s broker.StoreSummary) error {
	var text strings.Builder
	for _, finding := range s.Damage {
		fmt.Fprintln(&text, "damage:", terminal.Clean(finding))
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s%s %s (%s, %s)\n", &text, verdict,
		english.Plural(s.Records, "record", ""), english.Plural(s.Jobs, "job", ""), english.Plural(s.Reports, "report", ""))
	return err
}
