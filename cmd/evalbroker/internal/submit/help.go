package submit

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagGroups are the headings of submit's help. A flag that none lists comes last.
var flagGroups = []struct{ title, flags string }{
	{"The job", "id file stdin tenant detach"},
	{"Many jobs", "batch array each from"},
	{"Where it runs", "header needs prefer avoid reservation wait-for-worker"},
	{"When it runs", "priority at delay after after-any concurrency once"},
	{"Limits and retries", "timeout limit kill-grace retries backoff retry-on"},
	{"Its outcome", "wait json callback keep-output copies rebuild"},
}

// printUsage is cobra's usage, with the flags in groups.
func printUsage(cmd *cobra.Command) error {
	text := fmt.Sprintf("Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
	listed := map[string]bool{}
	section := func(title string, names []string) {
		group := pflag.NewFlagSet(title, pflag.ContinueOnError)
		group.SortFlags = false
		for _, name := range names {
			if flag := cmd.Flags().Lookup(name); flag != nil && !listed[name] {
				listed[name] = true
				group.AddFlag(flag)
			}
		}
		text += "\n" + title + ":\n" + group.FlagUsages()
	}
	for _, group := range flagGroups {
		section(group.title, strings.Fields(group.flags))
	}
	var all []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { all = append(all, flag.Name) })
	section("Other flags", all)
	_, err := fmt.Fprint(cmd.OutOrStderr(), text)
	return err
}

// fileHelp is the paragraph about --from, which lists the keys of a job file.
func fileHelp() string {
	text := "--from reads one JSON object a line, with the keys " + strings.Join(keysOf(options), ", ") +
		". Paths are relative to the file. Flags give defaults for every line. " +
		"The whole file is checked before anything is sent, and its lines may be in any order. "
	return strings.TrimSpace(regexp.MustCompile(`(.{1,82}) `).ReplaceAllString(text, "$1\n")) // wraps the lines
}
