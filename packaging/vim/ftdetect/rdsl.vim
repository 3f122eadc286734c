autocmd BufNewFile,BufRead *.rdsl setfiletype rdsl
