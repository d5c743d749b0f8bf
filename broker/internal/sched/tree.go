package sched

// A rank is a place in the order of jobs: priority, then share, then arrival.
type rank struct {
	priority int
	share    float64
	seq      uint64
}

func (a rank) before(b rank) bool {
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	if a.share != b.share {
		return a.share < b.share
	}
	return a.seq < b.seq
}

// A tree keeps items in order of rank, and finds the first whose size is within a limit.
// Each node knows the least size below it, so a search skips the branches in which
// everything is too large. It is a treap: random weights keep it balanced.
type tree[T any] struct {
	root   *node[T]
	random uint64
}

// A node is part of its item, so an item enters and leaves a tree with no allocation.
type node[T any] struct {
	item                T
	rank                rank
	size, least         size
	parent, left, right *node[T]
	weight              uint32
	listed              bool
}

// put adds a node, or gives it a new rank and size.
func (t *tree[T]) put(n *node[T], r rank, s *size) {
	alone := t.root == n && n.left == nil && n.right == nil
	if alone || n.listed && n.rank == r {
		n.rank, n.size = r, *s
		n.refreshUpwards()
		return
	}
	t.remove(n)
	t.random = t.random*6364136223846793005 + 1442695040888963407
	n.rank, n.size, n.least, n.weight, n.listed = r, *s, *s, uint32(t.random>>32), true
	place := &t.root
	for *place != nil {
		n.parent = *place
		if r.before(n.parent.rank) {
			place = &n.parent.left
		} else {
			place = &n.parent.right
		}
	}
	*place = n
	n.parent.refreshUpwards()
	for n.parent != nil && n.weight > n.parent.weight {
		t.raise(n)
	}
}

// remove takes a node out, if it is in.
func (t *tree[T]) remove(n *node[T]) {
	if !n.listed {
		return
	}
	for n.left != nil && n.right != nil {
		if n.left.weight > n.right.weight {
			t.raise(n.left)
		} else {
			t.raise(n.right)
		}
	}
	child := n.left
	if child == nil {
		child = n.right
	}
	t.replace(n, child)
	n.parent.refreshUpwards()
	n.parent, n.left, n.right, n.listed = nil, nil, nil, false
}

// replace hangs another node, or nil, where old hangs.
func (t *tree[T]) replace(old, n *node[T]) {
	switch parent := old.parent; {
	case parent == nil:
		t.root = n
	case parent.left == old:
		parent.left = n
	default:
		parent.right = n
	}
	if n != nil {
		n.parent = old.parent
	}
}

// raise rotates a node above its parent.
func (t *tree[T]) raise(n *node[T]) {
	parent := n.parent
	t.replace(parent, n)
	var moved *node[T]
	if parent.left == n {
		moved = n.right
		parent.left, n.right = moved, parent
	} else {
		moved = n.left
		parent.right, n.left = moved, parent
	}
	if moved != nil {
		moved.parent = parent
	}
	parent.parent, n.least = n, parent.least
	parent.refresh()
}

func (n *node[T]) refresh() (changed bool) {
	least := n.size
	if n.left != nil {
		least.lowerTo(&n.left.least)
	}
	if n.right != nil {
		least.lowerTo(&n.right.least)
	}
	changed = least != n.least
	n.least = least
	return changed
}

func (n *node[T]) refreshUpwards() {
	for n != nil && n.refresh() {
		n = n.parent
	}
}

// front returns the first node of a tree that is not empty.
func (t *tree[T]) front() *node[T] {
	n := t.root
	for n.left != nil {
		n = n.left
	}
	return n
}

// first returns the first item within the limit that passes a test, or else the zero
// value. The test must not change the tree.
func (t *tree[T]) first(limit *size, test func(T) bool) (item T) {
	if n := t.root.search(limit, test); n != nil {
		return n.item
	}
	return item
}

func (n *node[T]) search(limit *size, test func(T) bool) *node[T] {
	for ; n != nil && n.least.within(limit); n = n.right {
		if found := n.left.search(limit, test); found != nil {
			return found
		}
		if n.size.within(limit) && test(n.item) {
			return n
		}
	}
	return nil
}

// each visits the items in order.
func (t *tree[T]) each(visit func(T)) {
	t.root.search(&unlimited, func(item T) bool {
		visit(item)
		return false
	})
}
