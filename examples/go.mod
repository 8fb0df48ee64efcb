module github.com/holdfast/holdfast/examples

go 1.26

require github.com/holdfast/holdfast v0.0.0

replace github.com/holdfast/holdfast => ../
