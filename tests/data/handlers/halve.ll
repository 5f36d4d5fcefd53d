; Prints half of its argument. An odd number is thrown, and the handler prints "odd".
target triple = "x86_64-unknown-linux-gnu"

@number = private constant [4 x i8] c"%d\0A\00"
@odd = private constant [4 x i8] c"odd\00"
@_ZTIi = external constant i8*

declare i32 @atoi(i8*)
declare i32 @printf(i8*, ...)
declare i32 @puts(i8*)
declare i8* @__cxa_allocate_exception(i64)
declare void @__cxa_throw(i8*, i8*, i8*)
declare i8* @__cxa_begin_catch(i8*)
declare void @__cxa_end_catch()
declare i32 @__gxx_personality_v0(...)

define i32 @halve(i32 %n) noinline {
  %is_odd = trunc i32 %n to i1
  br i1 %is_odd, label %throw, label %even
throw:
  %thrown = call i8* @__cxa_allocate_exception(i64 4)
  call void @__cxa_throw(i8* %thrown, i8* bitcast (i8** @_ZTIi to i8*), i8* null) noreturn
  unreachable
even:
  %half = sdiv i32 %n, 2
  ret i32 %half
}

define i32 @main(i32 %argc, i8** %argv) personality i32 (...)* @__gxx_personality_v0 {
  %slot = alloca i32
  %first = getelementptr i8*, i8** %argv, i64 1
  %text = load i8*, i8** %first
  %read = call i32 @atoi(i8* %text)
  store i32 %read, i32* %slot
  %n = load i32, i32* %slot
  %half = invoke i32 @halve(i32 %n) to label %print unwind label %caught
print:
  call i32 (i8*, ...) @printf(i8* getelementptr ([4 x i8], [4 x i8]* @number, i64 0, i64 0), i32 %half)
  ret i32 0
caught:
  %pad = landingpad { i8*, i32 } catch i8* null
  %exception = extractvalue { i8*, i32 } %pad, 0
  call i8* @__cxa_begin_catch(i8* %exception)
  call i32 @puts(i8* getelementptr ([4 x i8], [4 x i8]* @odd, i64 0, i64 0))
  call void @__cxa_end_catch()
  ret i32 0
}
