package operator

import (
	"github.com/spf13/cobra"
)

// Commands returns every command that uses the HTTP API.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		statusCommand(), classesCommand(), tenantsCommand(), eventsCommand(),
		jobsCommand(), jobCommand(), logsCommand(), cancelCommand(), retryCommand(), priorityCommand(),
		batchesCommand(), batchCommand(), resultsCommand(),
		workersCommand(), drainCommand(), resumeCommand(),
		pauseCommand(), freezeCommand(), unfreezeCommand(), reloadCommand(),
		reportsCommand(), replayCommand(), discardCommand(),
		reservationsCommand(), reserveCommand(), renewCommand(), releaseCommand(),
		usageCommand(), planCommand(),
		backupCommand(),
	}
}
