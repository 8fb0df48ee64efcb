package redisstore

// Sources has the text of each script, by its hash.
var Sources = map[string]string{exchangeScript.Hash(): exchangeSource, limitScript.Hash(): limitSource}
