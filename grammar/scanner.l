/* Turns the whole text into tokens, so that an error can be worded from those on both sides of it. */
%option reentrant prefix="rdsl_yy" extra-type="struct Parser *" 8bit warn nodefault never-interactive
%option noyywrap nounput noinput noyyalloc noyyrealloc noyyfree

%{
#include "grammar/parser.h"

#include <math.h>

/* Flex reports what cannot happen here by fprintf and exit. */
#undef fprintf
#define fprintf(stream, format, message)                                                                     \
    unit_fail(rdsl_yyget_extra(yyscanner)->unit, (Span){0}, "internal error in the scanner: %s", message)

/* Nor does it use these, but it would import them. */
#undef stdin
#undef stdout
#define stdin NULL
#define stdout NULL

#define YY_USER_ACTION yyextra->scanned_bytes += (uint32_t)yyleng;
#define TOKEN(kind) add_token(yyextra, kind, (size_t)yyleng)
#define NAMED(kind) TOKEN(kind)->name = intern(yyextra->unit, yyextra->names, yytext)
#define UPDATE(operator) TOKEN(TOKEN_UPDATE)->op = OPERATOR_##operator
#define MISTAKE(message, hint) add_mistake(yyextra, (size_t)yyleng, message, hint)
%}

DIGITS   [0-9](_*[0-9])*
HEX      0[xX](_*[0-9a-fA-F])+
EXPONENT [eE][+-]?{DIGITS}
FLOAT    {DIGITS}(\.{DIGITS}{EXPONENT}?|{EXPONENT})
NAME     [A-Za-z_][A-Za-z0-9_]*
OPEN_COMMENT "/*"([^*]|\*+[^*/])*

%%

[ \t\r\n\f\v]+     ;
"//"[^\r\n]*       ;
{OPEN_COMMENT}\*+\/ ;
{OPEN_COMMENT}\**  MISTAKE("this comment is never closed", "end it with '*/'");

"kernel"      TOKEN(TOKEN_KERNEL);
"fn"          TOKEN(TOKEN_FN);
"reducer"     TOKEN(TOKEN_REDUCER);
"struct"      TOKEN(TOKEN_STRUCT);
"const"       TOKEN(TOKEN_CONST);
"type"        TOKEN(TOKEN_TYPE);
"let"         TOKEN(TOKEN_LET);
"var"         TOKEN(TOKEN_VAR);
"shared"      TOKEN(TOKEN_SHARED);
"global"      TOKEN(TOKEN_GLOBAL);
"out"         TOKEN(TOKEN_OUT);
"inout"       TOKEN(TOKEN_INOUT);
"if"          TOKEN(TOKEN_IF);
"else"        TOKEN(TOKEN_ELSE);
"for"         TOKEN(TOKEN_FOR);
"forall"      TOKEN(TOKEN_FORALL);
"in"          TOKEN(TOKEN_IN);
"while"       TOKEN(TOKEN_WHILE);
"break"       TOKEN(TOKEN_BREAK);
"continue"    TOKEN(TOKEN_CONTINUE);
"return"      TOKEN(TOKEN_RETURN);
"true"        TOKEN(TOKEN_TRUE);
"false"       TOKEN(TOKEN_FALSE);
"inf"         add_special_float(yyextra, (size_t)yyleng, INFINITY);
"nan"         add_special_float(yyextra, (size_t)yyleng, NAN);
"identity"    NAMED(TOKEN_IDENTITY);
"commutative" NAMED(TOKEN_COMMUTATIVE);
"import"      NAMED(TOKEN_IMPORT);
"strided"     NAMED(TOKEN_STRIDED);
{NAME}        NAMED(TOKEN_NAME);
"@config"     TOKEN(TOKEN_CONFIG);
"@"{NAME}     MISTAKE("unknown attribute", "the only one is '@config(key = value)', before a kernel");

{DIGITS}|{HEX} add_integer(yyextra, yytext, (size_t)yyleng);
{FLOAT}        add_float(yyextra, yytext, (size_t)yyleng);
({DIGITS}|{FLOAT}){NAME} {
    MISTAKE("malformed number", "a literal has no suffix, and takes the type that its use needs: '1.5', 'f64(1.5)'");
}
{DIGITS}\./[^.] MISTAKE("a float literal needs digits after its point", "write '1.0'");
\.{DIGITS}      MISTAKE("a float literal needs digits before its point", "write '0.5'");

"->"  TOKEN(TOKEN_ARROW);
"<-"  TOKEN(TOKEN_FEED);
".."  TOKEN(TOKEN_RANGE);
"..." TOKEN(TOKEN_ELLIPSIS);
"<<"  TOKEN(TOKEN_SHIFT_LEFT);
">>"  TOKEN(TOKEN_SHIFT_RIGHT);
"=="  TOKEN(TOKEN_EQUAL);
"!="  TOKEN(TOKEN_NOT_EQUAL);
"<="  TOKEN(TOKEN_LESS_EQUAL);
">="  TOKEN(TOKEN_GREATER_EQUAL);
"&&"  TOKEN(TOKEN_AND);
"||"  TOKEN(TOKEN_OR);
"+="  UPDATE(ADD);
"-="  UPDATE(SUBTRACT);
"*="  UPDATE(MULTIPLY);
"/="  UPDATE(DIVIDE);
"%="  UPDATE(REMAINDER);
"&="  UPDATE(BIT_AND);
"|="  UPDATE(BIT_OR);
"^="  UPDATE(BIT_XOR);
"<<=" UPDATE(SHIFT_LEFT);
">>=" UPDATE(SHIFT_RIGHT);
[-+*/%&|^~!<>=?:;,.(){}\[\]] TOKEN(yytext[0]);

"#"[^\r\n]* {
    MISTAKE("'#' has no meaning here", "a comment starts with '//', and a constant is 'const NAME = value;'");
}
\"[^"\r\n]*\" TOKEN(TOKEN_STRING)->text = unit_copy(yyextra->unit, yytext + 1, (size_t)yyleng - 2);
\"[^"\r\n]*   MISTAKE("this string is never closed", "end it with '\"' on the same line");
'[^'\r\n]*'?  MISTAKE("there are no characters", "a byte is a number, as 65 is for A; a path or a label for 'print' stands in double quotes");
\xC2\xA0     MISTAKE("this is a no-break space", "replace it with a plain space");
[\x80-\xFF]+ MISTAKE("a character outside ASCII may stand only in a comment", "names and operators are ASCII");
.            MISTAKE("unexpected character", NULL);

%%

void *rdsl_yyalloc(size_t bytes, yyscan_t scanner) {
    return unit_alloc(rdsl_yyget_extra(scanner)->unit, 1, bytes);
}

/* Only flex's own input buffers and their stack ever grow, and there is one buffer, which is ours. */
void *rdsl_yyrealloc(void *memory, size_t bytes, yyscan_t scanner) { return NULL; }

void rdsl_yyfree(void *memory, yyscan_t scanner) {}

void scan_tokens(Parser *p, size_t length) {
    char *buffer = memcpy(NEW_ARRAY(p->unit, char, length + 2), p->text + p->scanned_bytes, length);
    yyscan_t scanner = NULL;
    rdsl_yylex_init_extra(p, &scanner);
    rdsl_yy_scan_buffer(buffer, length + 2, scanner);
    rdsl_yylex(scanner);
}
