package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/protocol/api"
)

// reloadPatience is how long one of several brokers may take, unless --timeout is given.
const reloadPatience = 15 * time.Second

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Have the broker read its config file again",
		Long: `Reload applies the tenants, rules, tokens, CURVE keys, allow-lists, callbacks
and log level of the broker's config file, and names the changes that need a
restart. If the file is wrong, has a new unknown key or drops the last token,
nothing changes and it exits 4.
With several URLs, each broker reloads, the standbys too.`,
	}
	return operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		errs := make([]error, len(o.client.URLs))
		for i, url := range o.client.URLs { // One that is down must not keep the rest on their old settings.
			errs[i] = o.reload(ctx, url)
		}
		return errors.Join(errs...)
	})
}

func (o *operator) reload(ctx context.Context, url string) error {
	var who string
	if len(o.client.URLs) > 1 {
		who = url + ": "
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cmp.Or(o.timeout, reloadPatience))
		defer cancel()
	}
	one := api.Client{URLs: []string{url}, Token: o.client.Token, HTTP: o.client.HTTP}
	result, err := one.Reload(ctx)
	if err != nil {
		return fmt.Errorf("%s%w", who, err)
	}
	for _, warning := range result.Warnings {
		o.notice("%swarning: %s", who, warning)
	}
	return o.say(result, "%s%s", who, describeReload(result))
}

func describeReload(r api.Reload) string {
	text := "applied " + cmp.Or(strings.Join(r.Applied, ", "), "no change")
	if len(r.NeedRestart) > 0 {
		text += "; a restart is needed for " + strings.Join(r.NeedRestart, ", ")
	}
	return text
}
