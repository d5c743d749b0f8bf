package admin

import (
	"context"
	"net/http"

	"github.com/evalbroker/evalbroker/broker/internal/core"
)

// A submitter is kept to its tenant in two places. A route that names jobs reaches them through
// the caller's agent, and one that searches for them does so in the caller's catalog.

func (c caller) inCore() core.Caller { return core.Caller{Name: c.Name, Tenant: c.Tenant} }

// agent returns the core as the request's caller may use it.
func agent(ctx context.Context, c *core.Core) core.Agent { return c.For(callerOf(ctx).inCore()) }

// confine returns the tenant that a request may ask about: the one that it names, or a submitter's own.
func confine(ctx context.Context, named string) (string, error) {
	switch c := callerOf(ctx); {
	case c.Tenant == "":
		return named, nil
	case named != "" && named != c.Tenant:
		return "", httpError(http.StatusForbidden, "the token %q is bound to the tenant %q", c.Name, c.Tenant)
	default:
		return c.Tenant, nil
	}
}
