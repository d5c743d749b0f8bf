package core

import "github.com/evalbroker/evalbroker/config"

// Reconfigure takes new tenants, rules and callbacks. The rules are for the jobs that come from now on.
func (c *Core) Reconfigure(cfg config.Config) {
	own := c.env.Config
	own.Scheduling.Tenants, own.Scheduling.Rules, own.Callbacks = cfg.Scheduling.Tenants, cfg.Scheduling.Rules, cfg.Callbacks
	c.sched.SetTenants(cfg.Scheduling.Tenants)
	c.reports.SetCallbacks(cfg.Callbacks)
}
