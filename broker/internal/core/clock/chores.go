package clock

// Repeat calls step until it says that no work is left. The calls are spread over as many
// rounds as they need, and start after those of earlier work have ended.
func (c *Clock) Repeat(step func() (more bool)) { c.chores = append(c.chores, step) }

// Each visits the items in steps, like [Clock.Repeat]. An item may have changed by its turn.
func Each[T any](c *Clock, items []T, visit func(T)) {
	if len(items) == 0 {
		return
	}
	rest := items
	c.Repeat(func() bool {
		visit(rest[0])
		rest = rest[1:]
		return len(rest) > 0
	})
}

func (c *Clock) doChores() (done bool) {
	for budget := RoundBudget; budget > 0 && len(c.chores) > 0; budget-- {
		if more := c.chores[0](); !more {
			c.chores[0], c.chores = nil, c.chores[1:]
		}
	}
	return len(c.chores) == 0
}
