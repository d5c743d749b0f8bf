package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A view is the machine's files as one sandbox will see them. It is made for each job, since
// a key or a store may appear or move while the worker runs.
type view struct {
	args   []string
	hidden []string // with no links in them, parents first
	shown  []string
	masks  []string // the empty folders that cover hidden ones
}

func (v *view) add(args ...string) { v.args = append(v.args, args...) }

// hide comes before show.
func (v *view) hide(paths []string) {
	for _, path := range paths {
		if resolved := resolve(path); resolved != "" {
			v.hidden = append(v.hidden, resolved)
		}
	}
	slices.Sort(v.hidden)
}

// show binds a path read-only, and covers what is hidden in it.
func (v *view) show(path string) {
	path = v.place(path)
	if v.has(path) {
		v.showTarget(path)
		return
	}
	v.add("--ro-bind", path, path)
	v.shown = append(v.shown, path)
	source := resolve(path)
	var covered []string
	for _, hidden := range v.hidden {
		if source == "" || !within(hidden, source) || withinAny(hidden, covered) {
			continue
		}
		covered = append(covered, hidden)
		target := filepath.Join(path, strings.TrimPrefix(hidden, source))
		if info, err := os.Stat(hidden); err == nil && info.IsDir() {
			v.add("--tmpfs", target)
			v.masks = append(v.masks, target)
		} else {
			v.add("--ro-bind", os.DevNull, target) // A device cannot be opened there.
		}
	}
}

// showProgram keeps a link as a link, since a program may find its other files by following it.
func (v *view) showProgram(path string) {
	path = v.place(path)
	if target := resolve(path); target != "" && target != path && !v.has(path) {
		v.add("--symlink", target, path)
		v.showTarget(path)
		return
	}
	v.show(path)
}

// showTarget shows what a visible link leads to.
func (v *view) showTarget(path string) {
	if target := resolve(path); target != "" && target != path {
		v.show(target)
	}
}

// place turns /bin/sh into /usr/bin/sh, where /bin is a link in the sandbox too.
func (v *view) place(path string) string {
	for _, folder := range systemFolders {
		if path != folder && within(path, folder) {
			return resolve(folder) + strings.TrimPrefix(path, folder)
		}
	}
	return path
}

// has says whether a path is visible already.
func (v *view) has(path string) bool {
	deepest := func(folders []string) (length int) {
		for _, folder := range folders {
			if within(path, folder) {
				length = max(length, len(folder))
			}
		}
		return length
	}
	return deepest(v.shown) > deepest(v.masks)
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}
