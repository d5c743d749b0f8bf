package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

func TestAStandbyReloadsAndLeadsWithTheNewSettings(t *testing.T) {
	t.Parallel()
	database, app := pgtest.Start(t).NewDatabase(t), startReceiver(t, http.StatusOK)
	leader, standby := onPostgres(NewBroker(t, patientStore), database, longLease), onPostgres(NewBroker(t, patientStore), database, longLease)
	leader.Launch()
	awaitLead(t, leader)
	launchStandby(t, standby)
	awaitLogged(t, standby, "evalbroker started")
	for _, b := range []*Broker{leader, standby} {
		rewriteConfig(t, b, "scheduling: {rules: [{options: [callback=app]}]}\ncallbacks:"+app.entry("app", signingSecret))
	}
	if got := leader.Run("reload", "--url", leader.URL, "--url", standby.URL); got.Code != 0 || strings.Count(got.Stdout, "applied callbacks, scheduling.rules") != 2 {
		t.Fatalf("reload gave %+v", got)
	}
	leader.Stop()
	awaitLead(t, standby)
	standby.StartWorker("w")
	submitOverHTTP(t, standby, "after", "true")
	app.await("after")
}
