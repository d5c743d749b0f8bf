package api

import "context"

// A Reload says what became of the settings that a broker has read again.
type Reload struct {
	Applied     []string `json:"applied,omitempty"`      // the keys whose new values are in force
	NeedRestart []string `json:"need_restart,omitempty"` // the keys whose new values are not
	Warnings    []string `json:"warnings,omitempty"`
}

// Reload has a broker read its config file again. If that is wrong, nothing changes and the
// error says why. A standby has its own settings, and is reached by a client with its URL alone.
func (c *Client) Reload(ctx context.Context) (Reload, error) {
	return post[Reload](ctx, c, "/reload", nil)
}
