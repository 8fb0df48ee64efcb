package scope

// others are the Contexts and the children of a Root that has more than the usual one of each.
type others struct {
	earlier  []*Context // from Init, and perhaps still running
	children *child     // the latest
	first    child      // spares the usual one an allocation
}

// A child is a function that runs when its Context ends, and a link in a list of them.
type child struct {
	of           *Context
	f            func() // nil once it is off the list
	older, newer *child
}

func (r *Root) more() *others {
	if r.others == nil {
		r.others = new(others)
	}
	return r.others
}

// addChild has f run when c ends. The caller holds the lock.
func (r *Root) addChild(c *Context, f func()) (stop func() bool) {
	o := r.more()
	added := &o.first
	if added.of != nil {
		added = new(child)
	}
	if *added = (child{of: c, f: f, older: o.children}); o.children != nil {
		o.children.newer = added
	}
	o.children = added
	return func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return o.remove(added) != nil
	}
}

// remove returns c's function, or nil if c was not on the list.
func (o *others) remove(c *child) (f func()) {
	if f = c.f; f == nil {
		return nil
	}
	if c.older != nil {
		c.older.newer = c.newer
	}
	if c.newer != nil {
		c.newer.older = c.older
	} else {
		o.children = c.older
	}
	*c = child{of: c.of}
	return f
}

// closeOthers closes the earlier Contexts if r has ended, and adds to children those of
// every Context that has. The caller holds the lock.
func (r *Root) closeOthers(children []func()) []func() {
	if how := ending(r.ending.Load()); how != running {
		for _, c := range r.others.earlier {
			children = c.close(how, children)
		}
	}
	for next := r.others.children; next != nil; {
		c := next
		if next = c.older; c.of.Ended() {
			children = append(children, r.others.remove(c))
		}
	}
	return children
}
