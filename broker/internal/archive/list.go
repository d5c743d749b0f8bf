package archive

import (
	"context"
	"math"
	"slices"
)

const (
	// windowRows is the most rows that one statement looks at, so that none holds its snapshot for long.
	windowRows = 10_000
	// pageRows is the most that one statement returns.
	pageRows = 500
	// pageBytes bounds a page of whole runs, unless it has only one.
	pageBytes = 4 << 20
)

// List returns up to limit runs that come after a cursor, and the cursor to go on from, which
// is zero at the end. A page of whole runs is also bounded in bytes, so it may be short and not the last.
func (a *Archive) List(ctx context.Context, q Query, after Cursor, limit int) (page []Run, next Cursor, err error) {
	w := a.walk(q, after)
	bytes := int64(0)
	for !w.done && len(page) < limit && bytes < pageBytes {
		runs, err := w.next(ctx, limit-len(page))
		if err != nil {
			return nil, Cursor{}, err
		}
		for i := 0; q.Whole && i < len(runs); i++ {
			bytes += runs[i].bytes
		}
		page = append(page, runs...)
	}
	if w.done {
		return page, Cursor{}, nil
	}
	return page, w.at, nil
}

// Scan visits every run of a query in its order, a page at a time. It holds no connection while
// visit runs, and sees the runs that are added ahead of it.
func (a *Archive) Scan(ctx context.Context, q Query, visit func(*Run) error) error {
	for w := a.walk(q, Cursor{}); !w.done; {
		runs, err := w.next(ctx, pageRows)
		for i := 0; err == nil && i < len(runs); i++ {
			err = visit(&runs[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Count returns the number of a query's runs.
func (a *Archive) Count(ctx context.Context, q Query) (total int, err error) {
	q.Whole, q.ByOutcome = false, len(q.period().sql) > 0
	if !q.settledBySQL() {
		err = a.Scan(ctx, q, func(*Run) error { total++; return nil })
		return total, err
	}
	for w := a.walk(q, Cursor{}); !w.done && err == nil; w.leaveWindow() {
		err = a.engine.read(ctx, func(s session) error {
			window, err := w.window(s)
			if err != nil {
				return err
			}
			var n int
			return s.each(`SELECT count(*)`+w.from+window.where(), window.args, []any{&n}, func() error { total += n; return nil })
		})
	}
	return total, err
}

// A walk reads a plan's index one window at a time.
type walk struct {
	plan
	engine   engine
	at       Cursor // all up to here is read; zero at the start
	end      Cursor // the last place that can have a run of the query
	edge     Cursor // the last place of this window
	inWindow bool
	windows  int // that are behind it
	done     bool
}

func (a *Archive) walk(q Query, after Cursor) *walk {
	w := &walk{plan: q.plan(), engine: a.engine, at: after, done: q.impossible()}
	first, last := Cursor{math.MinInt64, 0}, Cursor{math.MaxInt64, math.MaxInt64}
	if q.ByOutcome && !q.Since.IsZero() {
		first = Cursor{q.Since.UnixMicro() - 1, math.MaxInt64}
	}
	if q.ByOutcome && !q.Until.IsZero() {
		last = Cursor{q.Until.UnixMicro() - 1, math.MaxInt64}
	}
	if q.Descending {
		first, last = last, first
	}
	if w.end = last; after == (Cursor{}) || w.before(after, first) {
		w.at = first
	}
	return w
}

// before says whether one place comes before another in the walk's order.
func (w *walk) before(a, b Cursor) bool {
	if w.Descending {
		a, b = b, a
	}
	if w.ByOutcome && a.Finished != b.Finished {
		return a.Finished < b.Finished
	}
	return a.Seq < b.Seq
}

// between selects the rows of the index after one place, up to and including another.
func (w *walk) between(after, last Cursor) conditions {
	past, within := " > ", " <= "
	if w.Descending {
		past, within = " < ", " >= "
	}
	if !w.ByOutcome {
		return w.indexed.and("seq"+past+"?", int64(after.Seq)).and("seq"+within+"?", int64(last.Seq))
	}
	return w.indexed.and("(finished, seq)"+past+"(?, ?)", after.Finished, int64(after.Seq)).
		and("(finished, seq)"+within+"(?, ?)", last.Finished, int64(last.Seq))
}

func (w *walk) order() string {
	direction := ""
	if w.Descending {
		direction = " DESC"
	}
	if w.ByOutcome {
		return " ORDER BY finished" + direction + ", seq" + direction
	}
	return " ORDER BY seq" + direction
}

// window returns the conditions for what is left of this window, after finding its edge if it is new.
func (w *walk) window(s session) (conditions, error) {
	if !w.inWindow {
		if err := w.findEdge(s); err != nil {
			return conditions{}, err
		}
		w.inWindow = true
	}
	return w.between(w.at, w.edge).with(w.sifted), nil
}

func (w *walk) findEdge(s session) error {
	if w.windows == 1 && !w.ByOutcome && len(w.period().sql) > 0 {
		if err := w.skipToPeriod(s); err != nil {
			return err
		}
	}
	if w.edge = w.end; w.few {
		return nil
	}
	columns, into := `SELECT seq`, []any{&w.edge.Seq}
	if w.ByOutcome {
		columns, into = `SELECT seq, finished`, append(into, &w.edge.Finished)
	}
	rest := w.between(w.at, w.end)
	return s.each(columns+w.from+rest.where()+w.order()+` LIMIT 1 OFFSET ?`, append(rest.args, windowRows-1), into, nil)
}

// skipToPeriod bounds a walk by arrival to the runs that ended in its period. That reads the
// period's part of an index, so it is left out while the first window may be enough.
func (w *walk) skipToPeriod(s session) error {
	var lowest, highest uint64
	period := w.period()
	err := s.each(`SELECT coalesce(min(seq + 0), 1), coalesce(max(seq + 0), 0) FROM evalbroker_runs INDEXED BY evalbroker_runs_finished`+
		period.where(), period.args, []any{&lowest, &highest}, nil)
	if err != nil {
		return err
	}
	if w.Descending {
		w.at.Seq, w.end.Seq = min(w.at.Seq, highest+1), lowest
	} else {
		w.at.Seq, w.end.Seq = max(w.at.Seq, lowest-1), highest
	}
	return nil
}

func (w *walk) leaveWindow() {
	w.at, w.inWindow, w.done = w.edge, false, w.edge == w.end
	w.windows++
}

// next returns up to most runs. It may return none before the end.
func (w *walk) next(ctx context.Context, most int) (runs []Run, err error) {
	rows := pageRows
	if w.settledBySQL() {
		rows = min(most, pageRows)
	}
	err = w.engine.read(ctx, func(s session) error {
		window, err := w.window(s)
		if err != nil {
			return err
		}
		read, err := readRuns(s, shortSQL+w.from+window.where()+w.order()+` LIMIT ?`, append(window.args, rows)...)
		if err != nil {
			return err
		}
		exhausted := len(read) < rows
		runs, read = w.take(read, most)
		if exhausted && len(read) == 0 {
			w.leaveWindow()
		}
		if w.Whole && len(runs) > 0 {
			runs, err = readWhole(s, runs)
		}
		return err
	})
	return runs, err
}

// take moves over rows until it has most runs, or a page's bytes of whole ones.
func (w *walk) take(rows []Run, most int) (runs, left []Run) {
	runs = rows[:0]
	for bytes := int64(0); len(rows) > 0 && len(runs) < most && (!w.Whole || bytes < pageBytes); rows = rows[1:] {
		if w.at = rows[0].Cursor(); w.meets(&rows[0]) {
			bytes += rows[0].bytes
			runs = append(runs, rows[0])
		}
	}
	return runs, rows
}

// readWhole reads runs again, whole and in the same order. It leaves out those that were forgotten meanwhile.
func readWhole(s session, runs []Run) ([]Run, error) {
	whole, err := readRuns(s, wholeSQL+` FROM evalbroker_runs WHERE seq IN (`+numbers(seqsOf(runs))+`)`)
	positions := make(map[uint64]int, len(runs))
	for i := range runs {
		positions[runs[i].Seq] = i
	}
	slices.SortFunc(whole, func(a, b Run) int { return positions[a.Seq] - positions[b.Seq] })
	return whole, err
}
