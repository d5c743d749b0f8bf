package config_test

import (
	"fmt"

	"github.com/evalbroker/evalbroker/config"
)

func ExampleLoad() {
	cfg, _, err := config.Load("../testdata/config/recodex.yml")
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(cfg.Notifier.Address, cfg.Workers.PingInterval)
	// Output: https://grader.example:4443/v1/reports 250ms
}

func ExampleConfig_Validate() {
	cfg := config.Default()
	cfg.Store.Engine = config.EngineMemory
	cfg.Workers.Port = 96570
	fmt.Println(cfg.Validate())
	// Output: workers.port: 96570 is not a port (1-65535)
}
