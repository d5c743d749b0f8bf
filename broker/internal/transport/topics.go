package transport

import "slices"

// topics is a multiset of subscriptions. A look-up costs one map access for each
// distinct length among them, and IDs come in few lengths.
type topics struct {
	count    map[string]int
	byLength map[int]int
	lengths  []int // the keys of byLength, in order
}

func newTopics() topics { return topics{count: map[string]int{}, byLength: map[int]int{}} }

func (t *topics) add(prefix string) {
	t.count[prefix]++
	t.byLength[len(prefix)]++
	if i, found := slices.BinarySearch(t.lengths, len(prefix)); !found {
		t.lengths = slices.Insert(t.lengths, i, len(prefix))
	}
}

// remove undoes one add.
func (t *topics) remove(prefix string) {
	if t.count[prefix]--; t.count[prefix] == 0 {
		delete(t.count, prefix)
	}
	if t.byLength[len(prefix)]--; t.byLength[len(prefix)] == 0 {
		delete(t.byLength, len(prefix))
		i, _ := slices.BinarySearch(t.lengths, len(prefix))
		t.lengths = slices.Delete(t.lengths, i, i+1)
	}
}

func (t *topics) match(topic string) bool {
	for _, n := range t.lengths {
		if n > len(topic) {
			break
		}
		if t.count[topic[:n]] > 0 {
			return true
		}
	}
	return false
}
